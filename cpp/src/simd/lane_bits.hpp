// A comparison's result as an integer, which Eigen's packet layer does not offer.
#pragma once

#include <cstdint>

#include "simd/vec.hpp"

#if defined(__AVX2__)
namespace brisknet::avx2 {

inline unsigned signs(__m256 values) { return _mm256_movemask_ps(values); }
inline unsigned signs(__m256d values) { return _mm256_movemask_pd(values); }

}  // namespace brisknet::avx2
#endif

namespace brisknet::BRISKNET_VARIANT {

/// Bit i is set if lane i is not zero, which NaN is not.
BRISKNET_INLINE std::uint64_t nonzero_lanes(Vec values) {
  constexpr std::uint64_t all = (1U << lanes) - 1;
  [[maybe_unused]] const auto zeros = (values == 0).raw;
#if defined(__AVX512F__)
  return zeros ^ all;
#elif defined(__AVX2__)
  return avx2::signs(zeros) ^ all;
#else
  Real each[lanes];
  store(each, values);
  std::uint64_t bits = all;
  for (Index i = 0; i < lanes; ++i) bits ^= std::uint64_t{each[i] == 0} << i;
  return bits;
#endif
}

/// Whether `nonzero_lanes` is a single instruction or two.
inline constexpr bool has_lane_bits = target::vector_bytes >= 32;
inline constexpr Index lane_bits_per_word = 64;

/// As `nonzero_lanes`, for 1 to 64 values that are padded to whole vectors.
BRISKNET_INLINE std::uint64_t nonzero_bits(const Real* values, Index count) {
  std::uint64_t found = 0;
  for (Index i = 0; i < count; i += lanes) found |= nonzero_lanes(load(values + i)) << i;
  return found & (~std::uint64_t{0} >> (lane_bits_per_word - count));
}

}  // namespace brisknet::BRISKNET_VARIANT
