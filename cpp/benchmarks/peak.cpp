#include "peak.hpp"

#include <algorithm>
#include <chrono>

#include "simd/vec.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

double measure_peak_flops() {
  constexpr int chains = 12;  // more than the latency times the number of units
  constexpr int rounds = 200'000;
  Real one = 1;
  benchmark::DoNotOptimize(one);
  const Vec factor = one;
  double best = 0;
  for (int attempt = 0; attempt < 200; ++attempt) {
    Vec sums[chains];
    for (int i = 0; i < chains; ++i) sums[i] = factor * i;
    const auto start = std::chrono::steady_clock::now();
    for (int round = 0; round < rounds; ++round) {
      BRISKNET_UNROLL
      for (Vec& chain : sums) chain = fma(chain, factor, factor);
    }
    Vec total = 0;
    for (const Vec& chain : sums) total += chain;
    benchmark::DoNotOptimize(sum(total));
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    best = std::max(best, 2.0 * lanes * chains * rounds / taken.count());
  }
  return best;
}

const double peak_flops = measure_peak_flops();

}  // namespace

void report_speed(benchmark::State& state, double multiplications, int threads) {
  constexpr auto per_second = benchmark::Counter::kIsIterationInvariantRate;
  state.counters["GFLOP"] = {2e-9 * multiplications, per_second};
  state.counters["%peak"] = {200 * multiplications / (peak_flops * threads), per_second};
}

}  // namespace brisknet::BRISKNET_VARIANT
