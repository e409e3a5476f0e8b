#pragma once

#include <functional>

#include "brisknet/data.hpp"
#include "simd/real.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// Throws NonFiniteInput for the first value that is not finite as a Real.
void require_finite(const Inputs& inputs, int max_threads, const std::function<void()>& poll);

}  // namespace brisknet::BRISKNET_VARIANT
