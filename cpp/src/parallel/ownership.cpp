#include "parallel/ownership.hpp"

#include <chrono>
#include <utility>

#include "brisknet/errors.hpp"

namespace brisknet {

Ownership::Ownership(std::function<void()> abandoned) : abandoned_(std::move(abandoned)) {}

Ownership::Claim Ownership::claim(Kind kind, const std::function<void()>& pause) {
  using Clock = std::chrono::steady_clock;
  // Long enough for a short call to end. The owner may be waiting for this thread, so it is finite.
  constexpr auto patience = std::chrono::milliseconds(500);
  std::uint64_t awaited = 0;
  Clock::time_point since;
  for (std::uint64_t holder = 0; !try_claim(kind, holder); pause()) {
    if (std::exchange(awaited, holder) != holder) since = Clock::now();
    if (Clock::now() - since > patience) {
      throw Busy(
          "another thread is training or changing this network. Wait for it, or give each thread "
          "its own copy.");
    }
  }
  return {this, {kind}};
}

bool Ownership::try_claim(Kind kind, std::uint64_t& holder) {
  const std::scoped_lock locked(mutex_);
  if (!held_[change] && !held_[reservation]) {
    owner_ = std::this_thread::get_id();
    ++owners_;
  } else if (owner_ != std::this_thread::get_id()) {
    holder = owners_;
    return false;
  } else if (held_[change]) {
    throw Busy(
        "not possible in the middle of a training step, as from a loss or a signal handler. Do it "
        "between epochs, or on a copy.");
  } else if (kind == reservation) {
    throw Busy("not possible during fit. Stop the fit, and call it again after.");
  }
  held_[kind] = true;
  return true;
}

void Ownership::Release::operator()(Ownership* ownership) const {
  const std::scoped_lock locked(ownership->mutex_);
  ownership->held_[kind] = false;
}

void Ownership::drop_other_threads() {
  if (owner_ == std::this_thread::get_id()) return;
  held_[reservation] = false;
  if (std::exchange(held_[change], false)) abandoned_();
}

}  // namespace brisknet
