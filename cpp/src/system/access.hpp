#pragma once

#include <atomic>
#include <stdexcept>

namespace brisknet {

/// Admits many readers or one writer. It refuses rather than waits, since the thread that it would
/// wait for may be this one, in a callback, or may have been left behind by a fork.
class Access {
 public:
  class [[nodiscard]] Ticket {
   public:
    Ticket(std::atomic<int>& users, int weight) : users_(users), weight_(weight) {
      const int others = users_.fetch_add(weight_, std::memory_order_acquire);
      if (others < writer && (weight_ != writer || others == 0)) return;
      users_.fetch_sub(weight_, std::memory_order_relaxed);
      throw std::runtime_error(
          "this network is in use by a call that has not returned; while it trains, give other "
          "threads a copy of their own");
    }
    ~Ticket() { users_.fetch_sub(weight_, std::memory_order_release); }
    Ticket(const Ticket&) = delete;
    Ticket& operator=(const Ticket&) = delete;

   private:
    std::atomic<int>& users_;
    int weight_;
  };

  Ticket read() const { return {users_, 1}; }
  Ticket write() { return {users_, writer}; }

 private:
  static constexpr int writer = 1 << 16;
  mutable std::atomic<int> users_ = 0;
};

}  // namespace brisknet
