// Rounds operands to bfloat16 and packs neighbours in depth as pairs. A value without a partner is
// paired with zero. Only the bfloat16 variant defines these.
#pragma once

#include "kernels/product/product.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// Row i of `to` pairs rows 2i and 2i + 1 of `from`.
void pair_rows(ConstBlock from, Block to);
/// Row i of `to` pairs columns 2i and 2i + 1 of `from`.
void transpose_pairs(ConstBlock from, Block to);
/// One of `from`'s steps must be 1. `to` needs a cache line to spare in each direction.
Strided pair_in_depth(Strided from, Index rows, Index depth, Real* to);
/// to[i] pairs from[i] and from[i + distance], for each i below `size`.
void pair_at_distance(const Real* from, Index size, Index distance, Real* to);

/// Copies a right operand into a strip, as the tile reads it.
template <bool InPairs>
void pack_strip(const Right& right, Block to) {
  if constexpr (InPairs) {
    right.transposed ? transpose_pairs(right.block, to) : pair_rows(right.block, to);
  } else {
    right.transposed ? transpose(right.block, to.data, to.stride) : copy(right.block, to);
  }
}

}  // namespace brisknet::BRISKNET_VARIANT
