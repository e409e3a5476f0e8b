#pragma once

#include <cstdint>

namespace brisknet {

class Pool;
class Poller;

/// A lease on the process's worker threads, for the length of one native call.
///
/// A step can take ten microseconds, so workers spin for a moment before they sleep. A part that
/// its worker has not yet started is taken back by the caller, so a worker that is asleep or has
/// no core delays nobody.
class Team {
 public:
  enum Length : std::uint8_t {
    lasting,
    brief,  ///< over before a sleeping worker could wake, unless such calls come in a row
  };

  /// Has up to `wanted` threads, the caller included; only the caller while another Team exists.
  explicit Team(int wanted, Length length = lasting);
  ~Team();
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;

  [[nodiscard]] int size() const { return size_; }

  /// Calls `job(part)` for each part below `parts`, at most `size()`, and waits for them all.
  /// Part 0 runs on the calling thread. The job must not throw. A `poller` is kept going if the
  /// caller has done its part and others have long to go.
  template <typename Job>
  void run(int parts, const Job& job, Poller* poller = nullptr) {
    if (parts == 1) return job(0);
    run(
        parts, [](const void* erased, int part) { (*static_cast<const Job*>(erased))(part); }, &job,
        poller);
  }

  using Function = void (*)(const void* job, int part);

 private:
  void run(int parts, Function function, const void* job, Poller* poller);

  Pool* pool_ = nullptr;
  int size_ = 1;
};

}  // namespace brisknet
