// The instruction that adds four products of bytes to each 32-bit lane: VNNI on x86, and the dot
// product extension on Arm. Not every CPU of an instruction set has it, so the build does not
// enable it, and GCC and Clang are given assembly.
#pragma once

#include "platform/compiler.hpp"

#if defined(BRISKNET_X86)
#include <immintrin.h>
#else
#include <arm_neon.h>
#endif

namespace brisknet {

#if defined(__AVX512F__)
BRISKNET_INLINE __m512i add_byte_dot_products(__m512i small, __m512i weights, __m512i sum) {
#if defined(BRISKNET_MSVC)
  return _mm512_dpbusd_epi32(sum, small, weights);
#else
  __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(small), "v"(weights));
  return sum;
#endif
}
#elif defined(__AVX2__)
BRISKNET_INLINE __m256i add_byte_dot_products(__m256i small, __m256i weights, __m256i sum) {
#if defined(BRISKNET_MSVC)
  return _mm256_dpbusd_avx_epi32(sum, small, weights);
#else
  __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(small), "x"(weights));
  return sum;
#endif
}
#elif !defined(BRISKNET_X86)
BRISKNET_INLINE int32x4_t add_byte_dot_products(int32x4_t small, int32x4_t weights, int32x4_t sum) {

#if defined(__ARM_FEATURE_DOTPROD)
  return vdotq_s32(sum, vreinterpretq_s8_s32(small), vreinterpretq_s8_s32(weights));
#else
  __asm__(".arch armv8.2-a+dotprod\n sdot %0.4s, %1.16b, %2.16b"
          : "+w"(sum)
          : "w"(small), "w"(weights));
  return sum;
#endif
}
#endif

}  // namespace brisknet
