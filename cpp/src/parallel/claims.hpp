// How threads claim the parts of a job. Each is dealt a run of them and takes it from the front, so
// that it meets the same data at every step. Then it takes from the back of the others' runs, so
// that nobody waits long for a slow core.
#pragma once

#include <atomic>
#include <cstdint>

#include "parallel/part.hpp"

namespace brisknet {

/// The parts that one thread was dealt and nobody has claimed yet.
class alignas(128) Queue {  // two lines, since neighbouring cache lines are fetched in pairs
 public:
  static constexpr Index most_parts = INT32_MAX;

  void deal(Part share, Index parts) {
    ends_.store({static_cast<std::int32_t>(share.begin(parts)),
                 static_cast<std::int32_t>(share.end(parts))},
                std::memory_order_relaxed);
  }

  /// Returns `absent` if there is none left.
  Index take(bool from_front) {
    for (Ends ends = ends_.load(std::memory_order_relaxed); ends.front < ends.back;) {
      const Ends rest =
          from_front ? Ends{ends.front + 1, ends.back} : Ends{ends.front, ends.back - 1};
      if (ends_.compare_exchange_weak(ends, rest, std::memory_order_relaxed))
        return from_front ? ends.front : rest.back;
    }
    return absent;
  }

 private:
  struct alignas(8) Ends {
    std::int32_t front;
    std::int32_t back;
  };
  std::atomic<Ends> ends_{};
};

/// One thread's way through the queues of a job.
struct Claimant {
  int thread;
  int threads;
  int emptied = 0;  ///< how many queues it has found empty, of which its own is the first

  /// Claims a part, or returns `absent` when all are taken. `queue_of(thread)` finds a Queue.
  template <typename QueueOf>
  Index next(QueueOf queue_of) {
    for (; emptied < threads; ++emptied) {
      const Index part = queue_of((thread + emptied) % threads).take(emptied == 0);
      if (part != absent) return part;
    }
    return absent;
  }
};

}  // namespace brisknet
