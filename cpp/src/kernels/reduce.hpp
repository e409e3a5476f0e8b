// Sums along a row, which must leave out its padding.
#pragma once

#include "kernels/block.hpp"
#include "simd/vec.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// Lane-wise sums of `term(column)` over the vectors of a row of `columns` values.
template <typename Term>
BRISKNET_INLINE Vec sum_vectors(Index columns, Term term) {
  const Index last = padded(columns) - lanes;
  Vec even = only(last_vector_mask(columns), term(last));
  Vec odd = 0;  // two chains hide the latency of the additions
  Index column = 0;
  for (; column + lanes < last; column += 2 * lanes) {
    odd += term(column);
    even += term(column + lanes);
  }
  if (column < last) odd += term(column);
  return even + odd;
}

}  // namespace brisknet::BRISKNET_VARIANT
