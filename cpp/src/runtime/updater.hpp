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
  /// A few rows of one parameter: the unit that threads are given and that sums are made in.
  struct Granule {
    Index node;
    const Parameter* parameter;
    const Layer* layer;
    Index first_row;
    Index rows;
    Index block_rows;  // how many rows' gradients are best computed together
    double work_before;
  };

  /// Calls `use(granule, gradient)`, which returns the granule's entry in `sums_`.
  template <typename Use>
  void for_each_gradient(const Job& job, const Real* stored, Use use);
  ConstBlock gradient(const Job& job, const Granule& first, Index rows, int part) const;

  const Graph& graph_;
  std::vector<Granule> granules_;
  std::vector<double> sums_;
  double work_ = 0;
  Index scratch_size_ = 0;
};

}  // namespace brisknet::BRISKNET_VARIANT
