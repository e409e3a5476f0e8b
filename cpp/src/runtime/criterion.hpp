#pragma once

#include <vector>

#include "brisknet/training.hpp"
#include "kernels/gather.hpp"
#include "kernels/losses.hpp"
#include "runtime/graph.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// An objective, checked against the network that it judges.
class Criterion {
 public:
  Criterion(Objective wanted, const Layer& last_layer, const Shape& output);

  [[nodiscard]] bool is_custom() const { return loss_ == nullptr; }
  /// Where the loss reads the network: before the last activation if it absorbs that.
  [[nodiscard]] Tap tap() const { return {-1, is_custom() || loss_->absorbs.empty()}; }

  void check(const Dataset& data) const;
  /// What the sum of these rows' losses is divided by.
  [[nodiscard]] double divisor(const Dataset& data, Selection rows) const;

  static Index scratch_size(Index rows, Index outputs);
  /// Returns the rows' share of the loss, and writes its derivative to `delta` unless that is null.
  double apply(const Dataset& data, Selection rows, double divisor, ConstBlock outputs, Block delta,
               Real* scratch) const;

  Objective objective;

 private:
  const Loss* loss_ = nullptr;
  std::vector<Real> parameters_;  // per output
};

Selection rows_of(const Dataset& data);

}  // namespace brisknet::BRISKNET_VARIANT
