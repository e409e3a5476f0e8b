// Scaled dot-product attention over one sequence: softmax(Q K^T / sqrt(d)) V for each head.
//
// A vector holds neighbouring queries, so the softmax over keys never sums across lanes, and heads
// of few channels fill the vectors too. Queries go a block at a time and the backward pass computes
// their weights again, so memory grows only linearly with the length.
#pragma once

#include "kernels/scratch.hpp"

namespace brisknet::BRISKNET_VARIANT {

struct Attention {
  Index channels;
  Index heads;
  bool causal;  ///< a step sees only itself and earlier steps

  [[nodiscard]] Index scratch_size(Index longest, bool has_backward) const;

  /// `projected` has a line for each step: its query, key and value, of `channels` each.
  void forward(ConstBlock projected, Block output, Scratch scratch) const;
  void backward(ConstBlock projected, ConstBlock delta, Block projected_delta,
                Scratch scratch) const;
};

}  // namespace brisknet::BRISKNET_VARIANT
