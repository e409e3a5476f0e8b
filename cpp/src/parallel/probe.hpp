#pragma once

#include <functional>
#include <span>

#include "base/index.hpp"
#include "parallel/tuner.hpp"

namespace brisknet {

/// Lets a benchmark steer training and watch its jobs. Set it only while no call is under way.
struct Probe {
  /// Picks each step's strategy, in the tuner's place.
  std::function<Strategy(std::span<const Strategy>)> choose;
  /// Runs a part, with the scratch memory of a thread.
  using Run = std::function<void(Index part, int thread)>;
  /// If set, takes the place of the threads: it must call `run` with each of the parts.
  std::function<void(int threads, Index parts, const Run& run)> share;

  static inline const Probe* current = nullptr;
};

}  // namespace brisknet
