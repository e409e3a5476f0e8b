#include "platform/threads.hpp"

#include <utility>

namespace brisknet {

void after_fork_in_child(void (*function)()) noexcept { at_fork(nullptr, nullptr, function); }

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
  MutexRegistry() { at_fork(lock_all, unlock_all, repair_all); }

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
