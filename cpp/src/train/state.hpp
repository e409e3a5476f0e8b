#pragma once

#include <functional>
#include <memory>
#include <mutex>

#include "graph/weights.hpp"
#include "parallel/executor.hpp"
#include "parallel/team.hpp"
#include "platform/threads.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// All that training changes: the weights, the optimizer's moments and the counters.
///
/// Weights that have been handed out by `share_weights` never change under a reader. A change goes
/// to a copy, which takes their place. Only the network's owner changes anything, and only under
/// the lock, so whoever takes the lock finds a whole step.
class TrainingState {
 public:
  TrainingState(const Architecture& architecture, Key seed);

  // For any thread.
  [[nodiscard]] State read(bool with_moments) const;
  [[nodiscard]] Values read_parameter(Index index) const;
  [[nodiscard]] Counters read_counters() const;

  // For the owner.
  [[nodiscard]] std::shared_ptr<const Buffer<Real>> share_weights() const { return weights_; }
  void set_weights(std::span<const ValuesView> arrays);
  void set_state(const StateView& state);
  /// Calls a function that writes to the weights if nobody is reading them, and says whether it
  /// did.
  using Overwrite = std::function<bool(const std::function<void()>&)>;
  /// weights += share * (other - weights), in place if possible, which moves half the memory.
  void blend(const Buffer<Real>& other, double share, int threads, const Overwrite& overwrite);

  /// Moves to a copy of the weights that an epoch may change, and makes room for the moments.
  /// If the epoch `averages`, its steps move weights of their own, which start as the network's.
  void begin_epoch(Team& team, bool averages);
  /// Moves the weights by `share` of the way to the stepped ones. Needs the lock.
  void average(double share, const Executor& executor);
  /// Must be held for each change between `begin_epoch` and `share_weights`.
  [[nodiscard]] std::unique_lock<std::mutex> lock() const {
    return std::unique_lock<std::mutex>(mutex_);
  }
  /// Frees the weights from before the last epoch, if they are large. The next one must allocate.
  void drop_previous();
  /// Returns to the state at `begin_epoch`, but with the optimizer's cleared. Needs the lock.
  void undo_epoch();

  [[nodiscard]] Real* weights() const { return weights_->data(); }
  /// The weights that an epoch's steps read and change.
  [[nodiscard]] Real* stepped_weights() const {
    return unaveraged_.size() > 0 ? unaveraged_.data() : weights();
  }
  [[nodiscard]] Real* first_moments() const { return first_moments_.data(); }
  [[nodiscard]] Real* second_moments() const { return second_moments_.data(); }

  Counters counters;

 private:
  using Weights = std::shared_ptr<Buffer<Real>>;

  /// A buffer that nobody reads, with old values or none.
  Weights spare_weights();
  Weights copy_weights(Team& team);

  const Architecture& architecture_;
  Weights weights_;
  Weights previous_;  // its memory serves the next copy, once no prediction is using it
  // Allocated at first use, so a network that only predicts holds only its weights.
  Buffer<Real> first_moments_;
  Buffer<Real> second_moments_;
  Buffer<Real> unaveraged_;  // empty unless the weights are an average
  Counters counters_before_epoch_;
  mutable Mutex mutex_;
};

}  // namespace brisknet::BRISKNET_VARIANT
