#pragma once

#include <cstdint>

#include "kernels/block.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// The derivative of an activation, which turns dL/da into dL/dz.
struct Gate {
  enum Kind : std::uint8_t {
    open,      ///< linear
    positive,  ///< ReLU: pass where `values`, the activations, are above zero
    slopes,    ///< multiply by `values`, which the forward pass saved
    softmax,   ///< multiply each row by the Jacobian at the activations `values`
  };
  Kind kind = open;
  const Real* values = nullptr;  ///< laid out as the block that is gated

  [[nodiscard]] bool element_wise() const { return kind != softmax; }
  [[nodiscard]] Gate shifted(Index offset) const {
    return kind == open ? *this : Gate{kind, values + offset};
  }
};

void apply_gate(Gate gate, Block gradient);

}  // namespace brisknet::BRISKNET_VARIANT
