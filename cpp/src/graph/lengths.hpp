// The lengths of sequences, which only the data tells.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "kernels/gather.hpp"
#include "ops/core/schema.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// Values whose lengths are equal by construction form a class. An input with a free length starts
/// one, and so does each layer that changes a length. This works out every class's lengths from the
/// inputs', and checks what the layers require of them.
class Lengths {
 public:
  /// What a free length is taken to be until there is data.
  static constexpr Index usual_length = 64;

  /// Each returns a class. `layer` names the call in messages.
  Index add_input(Index input);
  Index add_call(std::span<const Index> input_classes, const Inferred& inferred,
                 const std::string& layer);

  [[nodiscard]] Index classes() const { return std::ssize(classes_); }

  struct Survey {
    /// No value is longer. A power of two, so that one program serves many sets of data.
    Index capacity = usual_length;
    Index typical = usual_length;  ///< the inputs' mean length, likewise
    std::vector<Index> totals{};   ///< the steps of each class, over all the rows
    /// For each b, how many rows have their longest value above 2^(b - 1) steps and at most 2^b.
    std::vector<Index> rows_by_size{};

    /// The steps of any batch of so many rows fit in as many rows of `capacity` as this returns.
    [[nodiscard]] Index full_rows(Index batch_rows) const;
  };
  /// Throws std::invalid_argument for the first row whose lengths a layer cannot take.
  [[nodiscard]] Survey survey(std::span<const Input> inputs, Selection rows) const;

  /// For each class, writes where each row's steps start, and then where the last row's end.
  void write_starts(std::span<const Input> inputs, Selection rows, Index* starts) const;
  /// The same for one class.
  [[nodiscard]] std::vector<Index> starts(std::span<const Input> inputs, Selection rows,
                                          Index lengths) const;

 private:
  struct Class {
    Index input = absent;
    Index parent = absent;
    std::function<Index(Index)> rule{};
    std::string layer{};
  };
  /// A layer needs a class to be at most so long, or as long as another.
  struct Requirement {
    Index subject;
    Index longest;
    Index other;
    std::string layer;
  };

  /// Writes one row's length in each class.
  void measure(std::span<const Input> inputs, Index row, Index* lengths, Index stride) const;
  void check(std::span<const Index> lengths, Index row) const;

  std::vector<Class> classes_;
  std::vector<Requirement> requirements_;
};

}  // namespace brisknet::BRISKNET_VARIANT
