#include "parallel/tuner.hpp"

#include <algorithm>

namespace brisknet {
namespace {

constexpr double warm_up = 0.3e-3;               // for workers to wake and data to change caches
constexpr double trial_length = 1.5e-3;          // long enough to average out the noise
constexpr double shortest_interval = 6e-3;       // between trials
constexpr double interval_per_second_lost = 50;  // so trials cost about 2% of the time
constexpr double clear_win = 0.97;               // a smaller gain may be noise

}  // namespace

Tuner::Tuner(std::span<const Strategy> strategies)
    : count_(std::min(strategies.size(), strategies_.size())) {
  std::copy_n(strategies.begin(), count_, strategies_.begin());
}

void Tuner::record(double seconds) {
  if (count_ == 1) return;
  if (warm_up_seconds_ < warm_up && seconds < trial_length) {
    warm_up_seconds_ += seconds;
    return;
  }
  seconds_ += seconds;
  steps_ += 1;
  const double step_seconds = seconds_ / steps_;

  if (on_trial_) {
    if (seconds_ < trial_length) return;
    const double lost = seconds_ + warm_up_seconds_ - steps_ * best_step_seconds_;
    const bool won = step_seconds < clear_win * best_step_seconds_;
    if (won) best_ = candidate_;
    seconds_to_next_trial_ = won ? 0 : interval_per_second_lost * lost;
  } else {
    if (seconds_ < std::max({seconds_to_next_trial_, shortest_interval, 16 * step_seconds})) return;
    best_step_seconds_ = step_seconds;
    do {
      candidate_ = (candidate_ + 1) % count_;
    } while (candidate_ == best_);
  }
  on_trial_ = !on_trial_;
  warm_up_seconds_ = seconds_ = steps_ = 0;
}

}  // namespace brisknet
