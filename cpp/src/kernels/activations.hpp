#pragma once

#include <span>
#include <string_view>

#include "kernels/block.hpp"
#include "kernels/derivative.hpp"

namespace brisknet::BRISKNET_VARIANT {

struct Activation {
  std::string_view name;
  std::string_view initializer;  ///< the one that keeps this activation's output in scale
  Derivative::Kind derivative;
  /// Turns z into a in place. If `slopes` is not null it receives da/dz, laid out as `values`.
  /// Null for softmax, which is not element-wise.
  void (*apply)(Block values, Real* slopes, Real parameter);

  [[nodiscard]] bool is_element_wise() const { return apply != nullptr; }
  [[nodiscard]] bool is_linear() const {
    return is_element_wise() && derivative == Derivative::identity;
  }
};

/// The first is the linear one.
std::span<const Activation> activations();

/// Along each row. `scratch` holds lanes * columns values.
void softmax_forward(ConstBlock from, Block to, Real* scratch);
void softmax_backward(ConstBlock outputs, ConstBlock delta, Block to);

}  // namespace brisknet::BRISKNET_VARIANT
