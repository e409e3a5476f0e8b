#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "parallel/claims.hpp"

namespace brisknet {

class Pool;
class Poller;
class Worker;

/// A lease on some of the process's worker threads, for the length of one native call.
///
/// A step can take ten microseconds, so workers spin for a moment before they sleep. A part that
/// its worker has not yet started is taken back by the caller, so a worker that is asleep or has
/// no core delays nobody.
class Team {
 public:
  static constexpr int most_threads = 256;

  enum Length : std::uint8_t {
    lasting,
    brief,  ///< over before a sleeping worker could wake, unless such calls come in a row
  };

  /// Has up to `wanted` threads, the caller included. Teams that together want more than the
  /// process's limit share it in proportion.
  explicit Team(int wanted, Length length = lasting) {
    if (wanted > 1) join_pool(wanted, length);
  }
  ~Team() {
    if (pool_ != nullptr) leave_pool();
  }
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;

  [[nodiscard]] int size() const { return size_; }
  /// The size that it has when no other team competes.
  [[nodiscard]] int wanted() const { return wanted_; }
  /// Hands workers to teams that have come since, or takes over those of teams that have gone.
  void rebalance();

  /// Calls `job(part, thread)` for each of the parts, which up to `threads` threads claim as they
  /// come free, and waits for them all. Thread 0 is the caller. The job must not throw. A `poller`
  /// is kept going if the caller has run out of parts and others have long to go.
  template <typename Job>
  void share(int threads, Index parts, const Job& job, Poller* poller = nullptr) {
    if (threads == 1 || size_ == 1 || parts == 1) {
      for (Index index = 0; index < parts; ++index) job(Part{index, parts}, 0);
      return;
    }
    const Function call = [](const void* erased, Part part, int thread) {
      (*static_cast<const Job*>(erased))(part, thread);
    };
    share({call, &job, parts, static_cast<int>(std::min<Index>({threads, size_, parts}))}, poller);
  }

 private:
  friend class Worker;
  using Function = void (*)(const void* job, Part part, int thread);
  struct Posting {
    Function function;
    const void* job;
    Index parts;
    int threads;
  };

  void join_pool(int wanted, Length length);
  void leave_pool();
  void resize(int size);
  void share(const Posting& posting, Poller* poller);
  /// One thread's side of `share`.
  void work(const Posting& posting, int thread);
  Queue& queue_of(int thread);

  Queue queue_;  // the caller's
  Pool* pool_ = nullptr;
  int size_ = 1;
  int wanted_ = 1;
  int limit_ = 1;                              // on the threads of all teams together
  std::array<Worker*, most_threads> workers_;  // by thread, from 1 to below `size_`
};

}  // namespace brisknet
