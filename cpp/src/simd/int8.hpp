// Products of bytes, in the float32 variant.
//
// Four bytes, neighbours in depth, fit where one float does, and so does their 32-bit sum. A tile
// treats such a quad as one Real, so it needs nothing new but the instructions that multiply them.
//
// Activations go from 0 to 127 and weights from -127 to 127. Then two products fit in 16 bits, and
// a byte means the same signed or not, so every instruction set gives the same integers.
#pragma once

#include <cstdint>
#include <cstring>

#include "platform/dot_products.hpp"
#include "simd/vec.hpp"

namespace brisknet::BRISKNET_VARIANT {

using Byte = std::uint8_t;
inline constexpr int largest_byte = 127;

#if defined(BRISKNET_INT8)

// Each instruction set defines:
//   add_byte_products   what `add_byte_dot_products` does, in several steps
//   store_bytes         rounds each lane, which is within a byte's range, to the nearest even

#if defined(__AVX512F__)
using Integers = __m512i;
BRISKNET_INLINE Integers add_byte_products(Integers bytes, Integers weights, Integers sum) {
  const Integers pairs = _mm512_maddubs_epi16(bytes, weights);
  return _mm512_add_epi32(sum, _mm512_madd_epi16(pairs, _mm512_set1_epi16(1)));
}
BRISKNET_INLINE void store_bytes(Byte* to, Vec value) {
  constexpr __mmask16 all = 0xffff;  // the forms without a mask make GCC 12 warn
  const __m128i bytes = _mm512_maskz_cvtepi32_epi8(all, _mm512_maskz_cvtps_epi32(all, value.raw));
  std::memcpy(to, &bytes, lanes);
}
#elif defined(__AVX2__)
using Integers = __m256i;
BRISKNET_INLINE Integers add_byte_products(Integers bytes, Integers weights, Integers sum) {
  const Integers pairs = _mm256_maddubs_epi16(bytes, weights);
  return _mm256_add_epi32(sum, _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
}
BRISKNET_INLINE void store_bytes(Byte* to, Vec value) {
  const Integers whole = _mm256_cvtps_epi32(value.raw);
  const __m128i halves =
      _mm_packs_epi32(_mm256_castsi256_si128(whole), _mm256_extracti128_si256(whole, 1));
  const __m128i bytes = _mm_packs_epi16(halves, halves);
  std::memcpy(to, &bytes, lanes);
}
#elif defined(BRISKNET_X86)
using Integers = __m128i;
BRISKNET_INLINE Integers add_byte_products(Integers bytes, Integers weights, Integers sum) {
  const Integers even = _mm_madd_epi16(_mm_and_si128(bytes, _mm_set1_epi16(0xff)),
                                       _mm_srai_epi16(_mm_slli_epi16(weights, 8), 8));
  const Integers odd = _mm_madd_epi16(_mm_srli_epi16(bytes, 8), _mm_srai_epi16(weights, 8));
  return _mm_add_epi32(sum, _mm_add_epi32(even, odd));
}
BRISKNET_INLINE void store_bytes(Byte* to, Vec value) {
  const Integers whole = _mm_cvtps_epi32(value.raw);
  const Integers halves = _mm_packs_epi32(whole, whole);
  const Integers bytes = _mm_packs_epi16(halves, halves);
  std::memcpy(to, &bytes, lanes);
}
#else
using Integers = int32x4_t;
BRISKNET_INLINE Integers add_byte_products(Integers bytes, Integers weights, Integers sum) {
  const int8x16_t a = vreinterpretq_s8_s32(bytes);
  const int8x16_t b = vreinterpretq_s8_s32(weights);
  const int16x8_t low = vmull_s8(vget_low_s8(a), vget_low_s8(b));
  return vpadalq_s16(sum, vpaddq_s16(low, vmull_high_s8(a, b)));
}
BRISKNET_INLINE void store_bytes(Byte* to, Vec value) {
  const int16x4_t halves = vmovn_s32(vcvtnq_s32_f32(value.raw));
  const int8x8_t bytes = vmovn_s16(vcombine_s16(halves, halves));
  std::memcpy(to, &bytes, lanes);
}
#endif

using IntegerPacket = packet::packet_traits<std::int32_t>::type;

BRISKNET_INLINE IntegerPacket as_integers(Vec bits) {
  return packet::preinterpret<IntegerPacket>(bits.raw);
}
BRISKNET_INLINE Vec as_bits(IntegerPacket values) {
  return packet::preinterpret<Vec::Packet>(values);
}

/// The quad at any address, in every lane.
BRISKNET_INLINE Vec broadcast(const Byte* quad) {
  std::int32_t bits;
  std::memcpy(&bits, quad, sizeof bits);
  return as_bits(packet::pset1<IntegerPacket>(bits));
}

/// Adds to each lane of `sum` the dot product of that lane's quads.
template <bool InOneStep>
BRISKNET_INLINE Vec fma_quads(Vec activations, Vec weights, Vec sum) {
#if defined(__AVX2__) || !defined(BRISKNET_X86)
  if constexpr (InOneStep) return add_byte_dot_products(activations.raw, weights.raw, sum.raw);
#endif
  const IntegerPacket total =
      add_byte_products(as_integers(activations), as_integers(weights), as_integers(sum));
  return concealed(as_bits(total).raw);
}

// For the sums that `fma_quads` has made:
BRISKNET_INLINE Vec larger_sum(Vec a, Vec b) {
  return as_bits(packet::pmax(as_integers(a), as_integers(b)));
}
BRISKNET_INLINE Vec sum_as_real(Vec sum) {
  return packet::pcast<IntegerPacket, Vec::Packet>(as_integers(sum));
}

#else

// Named only in code that is discarded.
Vec broadcast(const Byte* quad);
template <bool InOneStep>
Vec fma_quads(Vec activations, Vec weights, Vec sum);

#endif

}  // namespace brisknet::BRISKNET_VARIANT
