#include "parallel/team.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <memory>
#include <stdexcept>
#include <system_error>
#include <thread>
#include <vector>

#include "brisknet/threads.hpp"
#include "parallel/poller.hpp"
#include "platform/limits.hpp"
#include "platform/processor.hpp"
#include "platform/threads.hpp"

namespace brisknet {
namespace {

using Clock = std::chrono::steady_clock;

// Long enough to bridge the Python code between two epochs.
constexpr auto spin_time = std::chrono::microseconds(500);
constexpr int most_threads = 256;

/// Spins until `done()`, for at most `limit`. Yielding lets a thread that shares this core run.
template <typename Done>
bool spin_until(Done done, Clock::duration limit) {
  const auto spin_briefly = [&] {
    for (int i = 0; i < 256; ++i) {
      if (done()) return true;
      spin_pause();
    }
    return false;
  };
  if (spin_briefly()) return true;
  for (const auto start = Clock::now(); Clock::now() - start < limit;) {
    std::this_thread::yield();
    if (spin_briefly()) return true;
  }
  return false;
}

// Two lines, since neighbouring cache lines are fetched in pairs.
class alignas(128) Worker {
 public:
  explicit Worker(int part) : part_(part) {
    std::thread([this] { serve(); }).detach();
  }

  void post(Team::Function function, const void* job) {
    function_ = function;
    job_ = job;
    state_ = posted;
    state_.notify_one();
  }

  /// Runs the posted job unless another thread has begun it.
  void attempt() {
    int expected = posted;
    if (state_.load(std::memory_order_relaxed) != posted ||
        !state_.compare_exchange_strong(expected, running, std::memory_order_acquire)) {
      return;
    }
    function_(job_, part_);
    state_.store(idle, std::memory_order_release);
  }

  void await(Poller* poller) const {
    const auto done = [this] { return state_.load(std::memory_order_acquire) == idle; };
    while (!spin_until(done, spin_time)) {
      if (poller != nullptr) poller->read();
    }
  }

 private:
  // NOLINTNEXTLINE(performance-enum-size): a futex waits on an int
  enum State : int { idle, posted, running };

  [[noreturn]] void serve() {
    use_allowed_cores();
    const Subnormals mode(Subnormals::flush);
    for (;;) {
      const auto wanted = [this] { return state_.load(std::memory_order_relaxed) == posted; };
      if (spin_until(wanted, spin_time)) {
        attempt();
      } else if (const int seen = state_; seen != posted) {
        state_.wait(seen);
      }
    }
  }

  std::atomic<int> state_ = idle;
  int part_;
  Team::Function function_ = nullptr;
  const void* job_ = nullptr;
};

}  // namespace

/// Never destroyed: its threads outlive `main`, and a forked child must not touch them.
class Pool {
 public:
  static Pool& instance() {
    Pool* pool = current;
    if (pool == nullptr) {
      auto fresh = std::make_unique<Pool>();
      if (current.compare_exchange_strong(pool, fresh.get())) pool = fresh.release();
    }
    return *pool;
  }

  /// Returns how many threads there are, the caller included, which is fewer if the system refuses.
  int grow(int threads) {
    try {
      workers.reserve(most_threads);
      while (std::ssize(workers) + 1 < threads) {
        workers.push_back(std::make_unique<Worker>(static_cast<int>(workers.size()) + 1));
      }
    } catch (const std::system_error&) {
      return static_cast<int>(workers.size()) + 1;
    }
    return threads;
  }

  const int default_threads = std::min(usable_cores(), most_threads);
  std::atomic_flag leased;
  Clock::time_point last_used;
  std::vector<std::unique_ptr<Worker>> workers;

 private:
  static inline std::atomic<Pool*> current = nullptr;
  static inline const bool forgotten_at_fork =
      (after_fork_in_child([] { current = nullptr; }), true);
};

Team::Team(int wanted, Length length) {
  if (wanted <= 1) return;
  Pool& pool = Pool::instance();
  if (pool.leased.test_and_set(std::memory_order_acquire)) return;
  pool_ = &pool;
  if (length == lasting || Clock::now() - pool.last_used < spin_time) {
    size_ = pool.grow(std::min(wanted, most_threads));
  }
}

Team::~Team() {
  if (pool_ == nullptr) return;
  pool_->last_used = Clock::now();
  pool_->leased.clear(std::memory_order_release);
}

void Team::run(int parts, Function function, const void* job, Poller* poller) {
  const auto& workers = pool_->workers;
  for (int i = 0; i < parts - 1; ++i) workers[i]->post(function, job);
  function(job, 0);
  for (int i = 0; i < parts - 1; ++i) workers[i]->attempt();
  for (int i = 0; i < parts - 1; ++i) workers[i]->await(poller);
}

namespace {
std::atomic<int> thread_limit = 0;
}

void set_num_threads(int count) {
  if (count < 0) throw std::invalid_argument("set_num_threads: the count must not be negative");
  thread_limit = std::min(count, most_threads);
}

int get_num_threads() {
  const int limit = thread_limit;
  return limit > 0 ? limit : Pool::instance().default_threads;
}

}  // namespace brisknet
