#pragma once

#include <span>
#include <string_view>

#include "brisknet/training.hpp"
#include "kernels/block.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// Part of one parameter tensor. The moments are laid out as the weights are.
struct UpdateTerms {
  ConstBlock gradient;
  Block weights;
  Real* first_moment;
  Real* second_moment;
};

/// The numbers that change from step to step or from tensor to tensor.
struct UpdateSettings {
  const Optimizer* optimizer;
  double rate;
  double first_correction;   ///< 1 - momentum^step
  double second_correction;  ///< sqrt(1 - decay^step)
  double gradient_scale;     ///< from clipping
  double l2;
  double weight_decay;
};

struct UpdateRule {
  std::string_view name;
  /// Returns the sum of the squares of the weights as they were, or NaN if anything that it wrote
  /// is not finite. Padding is written as zero.
  double (*apply)(const UpdateTerms& terms, const UpdateSettings& settings);
};

std::span<const UpdateRule> update_rules();

/// to = clamp(gradient + l2 * weights, limit), for gradients that are kept.
void store_gradient(ConstBlock gradient, ConstBlock weights, Real l2, Real limit, Block to);

}  // namespace brisknet::BRISKNET_VARIANT
