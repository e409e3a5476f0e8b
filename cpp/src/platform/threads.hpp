// Where threads may run, and what becomes of them and their locks at a fork.
#pragma once

#include <functional>
#include <list>
#include <mutex>

namespace brisknet {

/// The number of cores in the CPU affinity. An OpenMP runtime that is told to bind its threads
/// pins the main thread to one core, so then the affinity from when this library was loaded counts.
int allowed_cores();
/// Lets this thread run on those cores, whatever the thread that started it was pinned to.
void use_allowed_cores();

/// Calls `function` in the child of every later fork.
void after_fork_in_child(void (*function)());

/// A mutex that a forked child never finds locked, because a fork waits for it. So whoever holds
/// one must not wait for the thread that may fork: it must not run or enter the caller's code.
/// Of two that are held at once, the one made first must be locked first.
class Mutex : public std::mutex {
 public:
  /// `in_child` repairs what the threads that a fork leaves behind were in the middle of.
  explicit Mutex(std::function<void()> in_child = {});
  ~Mutex();
  Mutex(const Mutex&) = delete;
  Mutex& operator=(const Mutex&) = delete;

 private:
  friend class MutexRegistry;
  std::function<void()> in_child_;
  std::list<Mutex*>::iterator place_;
};

}  // namespace brisknet
