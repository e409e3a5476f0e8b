#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <stdexcept>
#include <thread>

namespace brisknet {

/// Admits many readers or one writer. Mostly it refuses rather than waits, since the thread that it
/// would wait for may be this one, in a callback, or may have been left behind by a fork.
class Access {
  struct Leave {
    int weight;
    void operator()(std::atomic<int>* count) const { *count -= weight; }
  };

 public:
  using Ticket = std::unique_ptr<std::atomic<int>, Leave>;

  [[nodiscard]] Ticket read() const {
    ++readers_;
    Ticket ticket(&readers_, {1});
    if (writer_ == alone) refuse();
    return ticket;
  }

  /// For changes to what no reader looks at.
  [[nodiscard]] Ticket write_beside_readers() { return claim(beside_readers); }

  [[nodiscard]] Ticket write() {
    Ticket ticket = claim(alone);
    if (readers_ != 0) refuse();
    return ticket;
  }

  /// Lets the present readers finish, so that a prediction between two epochs does not end a fit.
  [[nodiscard]] Ticket write_after_readers(const std::function<void()>& poll) {
    using namespace std::chrono_literals;
    Ticket ticket = claim(alone);
    for (auto waited = 0ms; readers_ != 0; waited += 1ms) {
      if (waited > 60s) refuse();
      if (poll) poll();
      std::this_thread::sleep_for(1ms);
    }
    return ticket;
  }

 private:
  static constexpr int beside_readers = 1;
  static constexpr int alone = 2;

  Ticket claim(int kind) {
    if (int nobody = 0; !writer_.compare_exchange_strong(nobody, kind)) refuse();
    return {&writer_, {kind}};
  }

  [[noreturn]] static void refuse() {
    throw std::runtime_error(
        "this network is in use by a call that has not returned; while it trains, give other "
        "threads a copy of their own");
  }

  mutable std::atomic<int> readers_ = 0;
  std::atomic<int> writer_ = 0;
};

}  // namespace brisknet
