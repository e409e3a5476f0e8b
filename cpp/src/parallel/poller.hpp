#pragma once

#include <atomic>
#include <chrono>
#include <exception>
#include <functional>

#include "base/tuning.hpp"
#include "platform/cache.hpp"
#include "platform/processor.hpp"

namespace brisknet {

/// Keeps time during one native call, and lets the caller's `poll` stop it by throwing.
class Poller {
 public:
  explicit Poller(const std::function<void()>& poll) : poll_(poll) {}

  /// Seconds since the first reading. Polls when that is due, so only the calling thread may call
  /// it.
  double read() noexcept {
    const Clock::time_point now = Clock::now();
    if (start_ == Clock::time_point{}) start_ = polled_ = now;
    if (poll_ && now - polled_ > interval && !stopped()) {
      polled_ = now;
      try {
        const Subnormals mode(Subnormals::keep);
        poll_();
      } catch (...) {
        error_ = std::current_exception();
        stopped_.store(true, std::memory_order_relaxed);
      }
    }
    return std::chrono::duration<double>(now - start_).count();
  }

  /// Whether a thread should give up before doing `work` more multiplications.
  bool interrupts(int thread, double work) noexcept {
    if (thread != 0) return stopped();
    work_since_read_ += work;
    if (work_since_read_ > tuning::work_between_clock_reads) {
      work_since_read_ = 0;
      read();
    }
    return stopped();
  }

  [[nodiscard]] bool stopped() const { return stopped_.load(std::memory_order_relaxed); }

  void rethrow() const {
    if (error_) std::rethrow_exception(error_);
  }

 private:
  using Clock = std::chrono::steady_clock;
  // Python's poll may wait 5 ms for the interpreter, and Ctrl-C should take less than 200.
  static constexpr auto interval = std::chrono::milliseconds(50);

  const std::function<void()>& poll_;
  Clock::time_point start_;
  Clock::time_point polled_;
  double work_since_read_ = 0;
  std::exception_ptr error_;
  // Apart from what thread 0 keeps writing.
  alignas(cache_line_bytes) std::atomic<bool> stopped_ = false;
};

}  // namespace brisknet
