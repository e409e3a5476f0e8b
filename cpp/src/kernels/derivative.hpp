#pragma once

#include <cstdint>

#include "kernels/block.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// The derivative of an element-wise activation, which turns dL/da into dL/dz.
struct Derivative {
  enum Kind : std::uint8_t {
    identity,
    relu,    ///< pass where `values`, the activations, are above zero
    slopes,  ///< multiply by `values`, which the forward pass saved
  };
  Kind kind = identity;
  const Real* values = nullptr;  ///< laid out as the block that it applies to

  [[nodiscard]] Derivative shifted(Index offset) const {
    return kind == identity ? *this : Derivative{kind, values + offset};
  }
};

/// to = derivative * (first + second), where `second` may be null and `to` may be either.
void apply_derivative(Derivative derivative, ConstBlock first, ConstBlock second, Block to);

}  // namespace brisknet::BRISKNET_VARIANT
