#include "parallel/team.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <memory>
#include <stdexcept>
#include <thread>
#include <utility>

#include "brisknet/threads.hpp"
#include "parallel/poller.hpp"
#include "parallel/probe.hpp"
#include "platform/limits.hpp"
#include "platform/processor.hpp"
#include "platform/threads.hpp"

namespace brisknet {
namespace {

using Clock = std::chrono::steady_clock;

// Long enough to bridge the Python code between two epochs.
constexpr auto spin_time = std::chrono::microseconds(500);
constexpr int most_threads = Team::most_threads;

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

}  // namespace

class Worker {
 public:
  Worker() {
    std::thread([this] { serve(); }).detach();
  }

  void post(Team& team, const Team::Posting& posting, int thread) {
    team_ = &team;
    posting_ = posting;
    thread_ = thread;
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
    team_->work(posting_, thread_);
    state_.store(idle, std::memory_order_release);
  }

  void await(Poller* poller) const {
    const auto done = [this] { return state_.load(std::memory_order_acquire) == idle; };
    while (!spin_until(done, spin_time)) {
      if (poller != nullptr) poller->read();
    }
  }

  Queue queue;   // its alignment also keeps the rest apart from other workers' cache lines
  int slot = 0;  ///< in the pool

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
  int thread_ = 0;
  Team* team_ = nullptr;
  Team::Posting posting_{};
};

/// Never destroyed: its threads outlive `main`, and a forked child must not touch them. It has no
/// lock, which a fork could leave held.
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

  /// Returns the first free worker, so that a lone team always gets the same ones. Returns null if
  /// all are taken, or if the system refuses another thread.
  Worker* lease() {
    for (int slot = 0; slot < most_threads; ++slot) {
      if (leased_[slot].load(std::memory_order_relaxed) ||
          leased_[slot].exchange(true, std::memory_order_acquire)) {
        continue;
      }
      try {
        if (workers_[slot] == nullptr) (workers_[slot] = new Worker)->slot = slot;
      } catch (const std::exception&) {
        leased_[slot].store(false, std::memory_order_release);
        return nullptr;
      }
      return workers_[slot];
    }
    return nullptr;
  }

  void release(const Worker& worker) {
    leased_[worker.slot].store(false, std::memory_order_release);
  }

  const int default_threads = std::min(usable_cores(), most_threads);
  // Over all teams, with their callers.
  std::atomic<int> threads_wanted = 0;
  std::atomic<int> threads_held = 0;
  std::atomic<Clock::time_point> last_used{};

 private:
  std::array<std::atomic<bool>, most_threads> leased_{};
  std::array<Worker*, most_threads> workers_{};  // each is started by the first team to lease it

  static inline std::atomic<Pool*> current = nullptr;
  static inline const bool forgotten_at_fork =
      (after_fork_in_child([] { current = nullptr; }), true);
};

void Team::join_pool(int wanted, Length length) {
  pool_ = &Pool::instance();
  const bool awake = length == lasting || Clock::now() - pool_->last_used.load() < spin_time;
  wanted_ = awake ? std::min(wanted, most_threads) : 1;
  limit_ = std::max(wanted_, get_num_threads());
  pool_->threads_wanted += wanted_;
  pool_->threads_held += 1;
  rebalance();
}

void Team::leave_pool() {
  resize(1);
  pool_->threads_held -= 1;
  pool_->threads_wanted -= wanted_;
  pool_->last_used.store(Clock::now(), std::memory_order_relaxed);
}

void Team::rebalance() {
  if (pool_ == nullptr) return;
  // A team's share is due to it at once, even before the others have noticed and shrunk. It is
  // rounded up while there are threads to spare.
  const int all = std::max(pool_->threads_wanted.load(), limit_);
  const int spare = limit_ - pool_->threads_held;
  const int least = std::max(1, wanted_ * limit_ / all);
  const int most = static_cast<int>(ceil_div(Index{wanted_} * limit_, all));
  resize(std::clamp(size_ + spare, least, most));
}

void Team::resize(int size) {
  const int before = size_;
  while (size_ > size) pool_->release(*workers_[--size_]);
  while (size_ < size && (workers_[size_] = pool_->lease()) != nullptr) ++size_;
  if (size_ != before) pool_->threads_held += size_ - before;
  // The system has no more threads to give, so callers should not make room for more either.
  if (size_ < size) pool_->threads_wanted -= std::exchange(wanted_, size_) - size_;
}

Queue& Team::queue_of(int thread) { return thread == 0 ? queue_ : workers_[thread]->queue; }

void Team::share(const Posting& posting, Poller* poller) {
  const int threads = posting.threads;
  if (const Probe* const probe = Probe::current; probe != nullptr && probe->share) {
    return probe->share(threads, posting.parts, [&](Index index, int thread) {
      posting.function(posting.job, {index, posting.parts}, thread);
    });
  }
  for (int i = 0; posting.parts > threads && i < threads; ++i)
    queue_of(i).deal({i, threads}, posting.parts);
  for (int i = 1; i < threads; ++i) workers_[i]->post(*this, posting, i);
  work(posting, 0);
  for (int i = 1; i < threads; ++i) workers_[i]->attempt();
  for (int i = 1; i < threads; ++i) workers_[i]->await(poller);
}

void Team::work(const Posting& posting, int thread) {
  const auto [function, job, parts, threads] = posting;
  if (parts == threads) return function(job, {thread, parts}, thread);  // nothing to claim
  Claimant claimant{thread, threads};
  const auto queues = [this](int owner) -> Queue& { return queue_of(owner); };
  for (Index index = 0; (index = claimant.next(queues)) != absent;)
    function(job, {index, parts}, thread);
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
