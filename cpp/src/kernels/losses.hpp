#pragma once

#include <span>
#include <string_view>

#include "kernels/block.hpp"

namespace brisknet::BRISKNET_VARIANT {

struct LossGroup;

struct LossFunction {
  std::string_view name;
  /// The last activation, for a loss that takes it over and starts from z. Otherwise empty.
  std::string_view absorbs;
  bool averages_outputs;  ///< or else it sums over them
  double default_parameter;
  void (*apply)(const LossGroup& group);
};

std::span<const LossFunction> loss_functions();

struct LossTerms {
  ConstBlock outputs;
  ConstBlock targets;  ///< a value per output, or one column of class indices
  bool class_indices;
  const Real* weights;     ///< per row, with `lanes` readable values after the last; null means 1
  const Real* parameters;  ///< per output
  double factor;           ///< multiplies the loss
  /// Further factors: one column, or unless the loss is a softmax's, one per output. It may be
  /// null.
  ConstBlock term_weights{};
};

/// Returns the weighted sum of the rows' losses, and writes its derivative with respect to the
/// outputs to `delta` unless that is null. `scratch` holds `loss_scratch_size` values.
double apply_loss(const LossFunction& loss, const LossTerms& terms, Block delta, Real* scratch);

constexpr Index loss_scratch_size(Index outputs) { return 3 * lanes * (outputs + 1); }

}  // namespace brisknet::BRISKNET_VARIANT
