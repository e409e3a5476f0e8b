// The few AVX-512 instructions that Eigen's packet layer does not offer as they are.
#pragma once

#if defined(__AVX512F__)
#include <immintrin.h>

namespace brisknet::avx512 {

template <int Test>
__mmask16 compare(__m512 a, __m512 b) {
  return _mm512_cmp_ps_mask(a, b, Test);
}
template <int Test>
__mmask8 compare(__m512d a, __m512d b) {
  return _mm512_cmp_pd_mask(a, b, Test);
}

inline __m512 blend(__mmask16 mask, __m512 yes, __m512 no) {
  return _mm512_mask_mov_ps(no, mask, yes);
}
inline __m512d blend(__mmask8 mask, __m512d yes, __m512d no) {
  return _mm512_mask_mov_pd(no, mask, yes);
}

inline __m512 sqrt(__m512 a) { return _mm512_sqrt_ps(a); }
inline __m512d sqrt(__m512d a) { return _mm512_sqrt_pd(a); }

}  // namespace brisknet::avx512
#endif
