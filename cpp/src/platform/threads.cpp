#include "platform/threads.hpp"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <thread>
#include <utility>

namespace brisknet {

#ifdef __linux__
namespace {

cpu_set_t affinity() noexcept {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) != 0) CPU_ZERO(&cores);
  return cores;
}

const cpu_set_t affinity_at_load = affinity();

bool openmp_binds_threads() {
  constexpr std::array names{"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY"};
  return std::ranges::any_of(names, [](const char* name) { return std::getenv(name) != nullptr; });
}

}  // namespace

int allowed_cores() {
  const cpu_set_t cores = openmp_binds_threads() ? affinity_at_load : affinity();
  const int count = CPU_COUNT(&cores);
  return count > 0 ? count : static_cast<int>(std::thread::hardware_concurrency());
}

void use_allowed_cores() {
  if (openmp_binds_threads()) sched_setaffinity(0, sizeof affinity_at_load, &affinity_at_load);
}
#else
int allowed_cores() { return static_cast<int>(std::thread::hardware_concurrency()); }
void use_allowed_cores() {}
#endif

void after_fork_in_child(void (*function)()) { pthread_atfork(nullptr, nullptr, function); }

/// Every Mutex, in the order of their making. Never destroyed, since threads may outlive `main`.
class MutexRegistry {
 public:
  static MutexRegistry& instance() {
    static auto* const registry = new MutexRegistry;
    return *registry;
  }

  std::mutex lock;
  std::list<Mutex*> mutexes;

 private:
  MutexRegistry() { pthread_atfork(lock_all, unlock_all, repair_all); }

  static void lock_all() {
    instance().lock.lock();
    for (Mutex* const mutex : instance().mutexes) mutex->lock();
  }
  static void unlock_all() {
    for (Mutex* const mutex : instance().mutexes) mutex->unlock();
    instance().lock.unlock();
  }
  static void repair_all() {
    unlock_all();
    for (const Mutex* const mutex : instance().mutexes) {
      if (mutex->in_child_) mutex->in_child_();
    }
  }
};

Mutex::Mutex(std::function<void()> in_child) : in_child_(std::move(in_child)) {
  MutexRegistry& registry = MutexRegistry::instance();
  const std::scoped_lock locked(registry.lock);
  place_ = registry.mutexes.insert(registry.mutexes.end(), this);
}

Mutex::~Mutex() {
  MutexRegistry& registry = MutexRegistry::instance();
  const std::scoped_lock locked(registry.lock);
  registry.mutexes.erase(place_);
}

}  // namespace brisknet
