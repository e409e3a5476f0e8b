// The second half of a step, with threads dividing the parameters. Each block of a gradient is
// used while it is still in the cache, and never stored unless it has to be.
#pragma once

#include <vector>

#include "kernels/updates.hpp"
#include "runtime/backpropagation.hpp"
#include "runtime/parameters.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// The optimizer at one step.
struct Descent {
  const Optimizer& optimizer;
  const UpdateRule& rule;
  double rate;
  std::uint64_t step;  ///< from 1
};

class Updater {
 public:
  Updater(const Graph& graph, const Architecture& architecture);

  [[nodiscard]] Index scratch_size() const { return scratch_size_; }
  /// In multiplications, or their worth.
  [[nodiscard]] double work() const { return work_; }

  struct Job {
    const Step& step;
    const Workspace& workspace;
    Parameters& parameters;
    const Crew& crew;
    double l2;
  };

  /// Updates the weights. Returns the sum of their squares before, or NaN if any is now not finite.
  double descend(const Job& job, const Descent& descent);
  /// Only fills Store::gradients, with values held to `limit`. Returns the sum of their squares.
  double keep(const Job& job, Real limit);

 private:
  /// A parameter that learns. Threads take it, and sums are made, in granules of a few rows.
  struct Learner {
    Index node;
    const Parameter& parameter;
    const Layer& layer;
    Index granule_rows;
    Index granules;
    Index block_granules;  // how many granules' gradients are best computed together
    Index first_sum;
    double work_per_row;
  };

  /// Calls `use(learner, first row, gradient)` for each granule, which returns its entry in
  /// `sums_`.
  template <typename Use>
  void for_each_gradient(const Job& job, const Real* stored, Use use);
  [[nodiscard]] ConstBlock gradient(const Job& job, const Learner& learner, Index first_row,
                                    Index rows, int part) const;

  const Graph& graph_;
  std::vector<Learner> learners_;
  std::vector<double> sums_;
  double work_ = 0;
  Index scratch_size_ = 0;
};

}  // namespace brisknet::BRISKNET_VARIANT
