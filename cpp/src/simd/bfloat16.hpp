// In the bfloat16 variant Real is float, and only the operands of products are rounded.
//
// Two bfloat16 values, neighbours in depth, fit where one float does. A tile treats such a pair as
// one Real, so it needs nothing new but the instruction that multiplies them.
#pragma once

#include "simd/vec.hpp"

#if defined(BRISKNET_BFLOAT16)
#include "platform/avx512_bf16.hpp"
#endif

namespace brisknet::BRISKNET_VARIANT {

#if defined(BRISKNET_BFLOAT16)

/// The pairs of neighbours among the values of `low` and then `high`.
BRISKNET_INLINE Vec pair_neighbours(Vec low, Vec high) {
  return avx512::round_to_bfloat16(low.raw, high.raw);
}

/// The pairs (first[i], second[i]).
BRISKNET_INLINE Vec pair_lanes(Vec first, Vec second) {
  const __m512i order = _mm512_set_epi16(31, 15, 30, 14, 29, 13, 28, 12, 27, 11, 26, 10, 25, 9, 24,
                                         8, 23, 7, 22, 6, 21, 5, 20, 4, 19, 3, 18, 2, 17, 1, 16, 0);
  const __m512i in_a_row = _mm512_castps_si512(pair_neighbours(first, second).raw);
  return _mm512_castsi512_ps(_mm512_permutexvar_epi16(order, in_a_row));
}

/// Adds to each lane of `sum` the product of the pairs' second values, then that of their first.
BRISKNET_INLINE Vec fma_pairs(Vec a, Vec b, Vec sum) {
  return avx512::add_dot_products(a.raw, b.raw, sum.raw);
}

/// What a product sees of a value, for kernels that multiply in Real.
BRISKNET_INLINE Vec operand(Vec value) { return pair_lanes(0, value); }
BRISKNET_INLINE Real operand(Real value) { return packet::pfirst(operand(Vec(value)).raw); }

#else

Vec fma_pairs(Vec a, Vec b, Vec sum);  // named only in code that is discarded

template <typename Value>
BRISKNET_INLINE Value operand(Value value) {
  return value;
}

#endif

}  // namespace brisknet::BRISKNET_VARIANT
