// The two instructions of AVX-512 BF16, on vectors of float. Clang 16 crashes on their intrinsics'
// vectors of bfloat16, so it is given assembly.
#pragma once

#include <immintrin.h>

#include <bit>

#include "platform/compiler.hpp"

namespace brisknet::avx512 {

/// The values of `low` and then `high`, rounded to bfloat16.
BRISKNET_INLINE __m512 round_to_bfloat16(__m512 low, __m512 high) {
#if defined(__clang__)
  __asm__("vcvtne2ps2bf16 %2, %1, %0" : "=v"(low) : "v"(high), "v"(low));
  return low;
#else
  return std::bit_cast<__m512>(_mm512_cvtne2ps_pbh(high, low));
#endif
}

/// Adds to each lane of `sum` the dot product of that lane's two bfloat16 values in `a` and `b`.
BRISKNET_INLINE __m512 add_dot_products(__m512 a, __m512 b, __m512 sum) {
#if defined(__clang__)
  __asm__("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  return sum;
#else
  return _mm512_dpbf16_ps(sum, std::bit_cast<__m512bh>(a), std::bit_cast<__m512bh>(b));
#endif
}

}  // namespace brisknet::avx512
