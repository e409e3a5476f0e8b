#pragma once

#include <benchmark/benchmark.h>

namespace brisknet::BRISKNET_VARIANT {

/// Adds the rate of `multiplications` per iteration, and its share of what `threads` cores reach
/// on multiply-adds that never leave their registers.
void report_speed(benchmark::State& state, double multiplications, int threads = 1);

}  // namespace brisknet::BRISKNET_VARIANT
