// Each number x of a row becomes a few learned functions of it: sum over k of basis_k(x) * W[k].
// A vector holds the same term of neighbouring columns, so nothing is summed across lanes.
#pragma once

#include "kernels/block.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// The parameters of an expansion, or their gradients. Each has a column per embedded column.
struct ExpansionTensors {
  Block weights;   ///< row k * size + j weighs term k in output j
  Block phases{};  ///< null for ramps; else term k is cos(2 pi (frequency * x + phase))
  Block frequencies{};
};

/// Appends output j of the embedded column c to a row of n values, at n + j * columns + c.
struct Expansion {
  ExpansionTensors tensors;
  Index start;  ///< the first embedded column
  Index size;

  [[nodiscard]] Index columns() const { return tensors.weights.columns; }
  [[nodiscard]] Index terms() const { return tensors.weights.rows / size; }
  static Index scratch_size(Index terms, Index size) { return (terms + size) * lanes; }
};

void expansion_forward(const Expansion& expansion, ConstBlock input, Block output, Real* scratch);
/// Adds to `gradients` and writes `input_delta`, each unless it is null.
void expansion_backward(const Expansion& expansion, ConstBlock input, ConstBlock delta,
                        const ExpansionTensors* gradients, Block input_delta, Real* scratch);

}  // namespace brisknet::BRISKNET_VARIANT
