// The numeric code is compiled once per instruction set and precision, each time into its own
// namespace BRISKNET_VARIANT, so it is written for a plain `Real` and needs no templates.
#pragma once

#include "base/index.hpp"
#include "simd/target.hpp"

namespace brisknet::BRISKNET_VARIANT {

using Real = BRISKNET_REAL;

#if defined(BRISKNET_BFLOAT16)
inline constexpr bool multiplies_pairs = true;
#else
inline constexpr bool multiplies_pairs = false;
#endif

inline constexpr Index lanes = target::vector_bytes / sizeof(Real);
inline constexpr Index per_cache_line = cache_line_bytes / sizeof(Real);

}  // namespace brisknet::BRISKNET_VARIANT
