#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <thread>

#include "platform/threads.hpp"

namespace brisknet {

/// The one rule that guards a network: only one thread at a time may change it.
///
/// Readers need no part in it, since they never see a change that is under way. A claim lives on
/// the owner's native stack, so no exception or signal can leave it held, and a forked child drops
/// the claims of the threads that it does not have.
class Ownership {
 public:
  enum Kind : std::uint8_t {
    change,       ///< one call that changes the network
    reservation,  ///< a series of them, between which other threads may change nothing
  };
  struct Release {
    Kind kind;
    void operator()(Ownership* ownership) const;
  };
  using Claim = std::unique_ptr<Ownership, Release>;

  /// `abandoned` runs in a forked child if a change was under way on a thread that was left behind.
  explicit Ownership(std::function<void()> abandoned);

  /// Waits a moment for another thread's claim, calling `pause` between tries. Throws Busy if that
  /// claim lasts, or if this thread is in the middle of a call that the new one would upset.
  [[nodiscard]] Claim claim(Kind kind, const std::function<void()>& pause);

 private:
  bool try_claim(Kind kind, std::uint64_t& holder);
  void drop_other_threads();

  std::function<void()> abandoned_;
  std::thread::id owner_;
  bool held_[2] = {};         // by Kind
  std::uint64_t owners_ = 0;  // how many there have been
  Mutex mutex_{[this] { drop_other_threads(); }};
};

}  // namespace brisknet
