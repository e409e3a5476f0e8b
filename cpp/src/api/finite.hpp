#pragma once

#include "brisknet/data.hpp"
#include "graph/threading.hpp"
#include "simd/real.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// Throws NonFiniteInput for the first value that is not finite as a Real. `index` is the input's.
void require_finite(const Input& input, Index index, const Threading& threading);

}  // namespace brisknet::BRISKNET_VARIANT
