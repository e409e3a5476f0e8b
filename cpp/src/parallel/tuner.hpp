#pragma once

#include <array>
#include <cstddef>
#include <span>

namespace brisknet {

/// How a step is spread over threads. Every strategy gives the same bits.
struct Strategy {
  int threads = 1;
  bool by_columns = false;  ///< threads share each large layer, rather than the batch's rows
  /// One is the most efficient on equal cores. More let a fast core take over from a slow one.
  int parts_per_thread = 1;
};

/// Picks a strategy by timing. What sharing data between cores costs depends on where the threads
/// were placed and on what else is running, so now and then another one gets a short trial.
class Tuner {
 public:
  Tuner() = default;
  /// The first strategy is the favourite.
  explicit Tuner(std::span<const Strategy> strategies);

  [[nodiscard]] Strategy current() const { return strategies_[on_trial_ ? candidate_ : best_]; }
  [[nodiscard]] std::span<const Strategy> strategies() const {
    return std::span(strategies_).first(count_);
  }

  /// Reports a full-sized step that was taken with `current()`.
  void record(double seconds);

 private:
  std::array<Strategy, 20> strategies_{};  // enough for two at each halving of 256 threads
  std::size_t count_ = 1;
  std::size_t best_ = 0;
  std::size_t candidate_ = 0;
  bool on_trial_ = false;
  double best_step_seconds_ = 0;
  double seconds_to_next_trial_ = 0;

  // Since the last change of strategy.
  double warm_up_seconds_ = 0;
  double seconds_ = 0;
  double steps_ = 0;
};

}  // namespace brisknet
