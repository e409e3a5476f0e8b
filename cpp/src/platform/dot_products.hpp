// The instruction that adds four products of bytes to each 32-bit lane: VNNI on x86, and the dot
// product extension on Arm. Not every CPU of an instruction set has it, so the build does not
// enable it, and GCC and Clang are given assembly. The vectors of float only carry the bits.
#pragma once

#include "platform/compiler.hpp"

#if defined(BRISKNET_X86)
#include <immintrin.h>
#else
#include <arm_neon.h>
#endif

namespace brisknet {

/// Hides that a vector was cast from integers, or GCC keeps a tile's sums in both types and spills.
template <typename Vector>
BRISKNET_INLINE Vector concealed(Vector bits) {
#if !defined(BRISKNET_X86)
  __asm__("" : "+w"(bits));
#elif !defined(BRISKNET_MSVC)
  __asm__("" : "+v"(bits));
#endif
  return bits;
}

#if defined(__AVX512F__)
BRISKNET_INLINE __m512 add_byte_dot_products(__m512 bytes, __m512 weights, __m512 sum) {
#if defined(BRISKNET_MSVC)
  return _mm512_castsi512_ps(_mm512_dpbusd_epi32(
      _mm512_castps_si512(sum), _mm512_castps_si512(bytes), _mm512_castps_si512(weights)));
#else
  __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(bytes), "v"(weights));
  return sum;
#endif
}
#elif defined(__AVX2__)
BRISKNET_INLINE __m256 add_byte_dot_products(__m256 bytes, __m256 weights, __m256 sum) {
#if defined(BRISKNET_MSVC)
  return _mm256_castsi256_ps(_mm256_dpbusd_avx_epi32(
      _mm256_castps_si256(sum), _mm256_castps_si256(bytes), _mm256_castps_si256(weights)));
#else
  __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(bytes), "x"(weights));
  return sum;
#endif
}
#elif !defined(BRISKNET_X86)
BRISKNET_INLINE float32x4_t add_byte_dot_products(float32x4_t bytes, float32x4_t weights,
                                                  float32x4_t sum) {
#if defined(__ARM_FEATURE_DOTPROD)
  return vreinterpretq_f32_s32(vdotq_s32(vreinterpretq_s32_f32(sum), vreinterpretq_s8_f32(bytes),
                                         vreinterpretq_s8_f32(weights)));
#else
  __asm__(".arch armv8.2-a+dotprod\n sdot %0.4s, %1.16b, %2.16b"
          : "+w"(sum)
          : "w"(bytes), "w"(weights));
  return sum;
#endif
}
#endif

}  // namespace brisknet
