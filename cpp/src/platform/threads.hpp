// What becomes of threads and their locks at a fork.
#pragma once

#include <functional>
#include <list>
#include <mutex>

#include "platform/system.hpp"

namespace brisknet {

/// Calls `function` in the child of every later fork.
void after_fork_in_child(void (*function)()) noexcept;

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
