#pragma once

#include <span>
#include <string_view>

#include "kernels/block.hpp"
#include "kernels/gate.hpp"

namespace brisknet::BRISKNET_VARIANT {

struct Activation {
  std::string_view name;
  std::string_view initializer;  ///< the one that keeps this activation's output in scale
  Gate::Kind gate;
  /// Turns z into a in place. If `slopes` is not null it receives da/dz, laid out as `values`.
  /// `scratch` holds lanes * columns values.
  void (*apply)(Block values, Real* slopes, Real parameter, Real* scratch);
};

std::span<const Activation> activations();

}  // namespace brisknet::BRISKNET_VARIANT
