#pragma once

#include <vector>

#include "kernels/convolution/convolution.hpp"
#include "kernels/convolution/patches.hpp"
#include "kernels/convolution/phases.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// Makes an input's delta from products that have a row for each line of the input and each column
/// of the output, in which the taps of a kernel's row lie side by side. The stride must be 1.
void sum_side_by_side(const ConvolutionShape& shape, ConstBlock products, Index count, Image to);

/// The gradient of a direct convolution's input: a convolution of the padded delta with the
/// transposed filters.
class InputGradient {
 public:
  InputGradient(const ConvolutionShape& shape, Index images);

  [[nodiscard]] Index derived_size() const { return derived_size_; }
  [[nodiscard]] Index scratch_size() const;

  void derive(ConstBlock weights, Real* derived) const;
  void compute(ConstImage delta, Index count, const Real* derived, Image to, Scratch scratch) const;

 private:
  /// Each phase is one product.
  struct Phase {
    Patches patches;
    Index rows_per_image;
    std::vector<Index> targets;  ///< of each row, in the input delta
    std::vector<Index> cells;    ///< which runs of `columns_` rows of the weights it uses
    Index derived_offset;        ///< of those runs, as (cells * filters) x columns
  };

  [[nodiscard]] PhaseTables side_by_side() const;
  void add(PhaseTables tables);

  ConvolutionShape shape_;
  Index images_;
  /// Few channels would leave most lanes idle. Then the taps of a kernel's row lie side by side in
  /// the product's columns, and are summed afterwards.
  bool side_by_side_;
  Index columns_;
  PaddedDelta delta_;
  std::vector<Phase> phases_;
  Index derived_size_ = 0;
};

}  // namespace brisknet::BRISKNET_VARIANT
