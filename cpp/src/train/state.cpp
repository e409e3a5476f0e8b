#include "train/state.hpp"

#include <algorithm>
#include <utility>

#include "base/tuning.hpp"
#include "parallel/part.hpp"

namespace brisknet::BRISKNET_VARIANT {

TrainingState::TrainingState(const Architecture& architecture, Key seed)
    : architecture_(architecture),
      weights_(std::make_shared<Buffer<Real>>(initial_weights(architecture, seed))) {}

State TrainingState::read(bool with_moments) const {
  const auto locked = lock();
  State state{.weights = read_arrays(architecture_, weights()), .counters = counters};
  if (with_moments && counters.optimizer_steps > 0 && second_moments_.size() > 0) {
    state.first_moments = read_arrays(architecture_, first_moments());
    state.second_moments = read_arrays(architecture_, second_moments());
  }
  return state;
}

Values TrainingState::read_parameter(Index index) const {
  require(index >= 0 && index < std::ssize(architecture_.parameters), "there is no such parameter");
  const auto locked = lock();
  return read_array(architecture_.parameters[index], weights());
}

Counters TrainingState::read_counters() const {
  const auto locked = lock();
  return counters;
}

TrainingState::Weights TrainingState::copy_weights(Team& team) {
  Weights copy;
  {
    const auto locked = lock();
    copy = std::exchange(previous_, nullptr);
  }
  const bool unused = copy.use_count() == 1;
  Weights(copy).reset();  // unlike `use_count`, dropping a reference is ordered after others' reads
  const Index size = architecture_.weights_size;
  if (!unused) copy = std::make_shared<Buffer<Real>>(size);
  const int parts = size < tuning::least_values_to_copy_in_parallel ? 1 : team.size();
  team.share(parts, parts, [&](Part part, int /*thread*/) {
    const auto [first, count] = part.of(size, per_cache_line);
    std::copy_n(weights() + first, count, copy->data() + first);
  });
  return copy;
}

void TrainingState::set_weights(std::span<const ValuesView> arrays) {
  check_arrays(architecture_, arrays);
  Team alone(1);
  Weights copy = copy_weights(alone);
  write_arrays(architecture_, arrays, copy->data());
  const auto locked = lock();
  weights_.swap(copy);
  if (first_moments_.size() > 0) previous_ = std::move(copy);
}

void TrainingState::set_state(const StateView& state) {
  const bool has_moments = !state.first_moments.empty() || !state.second_moments.empty();
  const auto buffer_of = [&](std::span<const ValuesView> arrays) {
    if (!arrays.empty()) check_arrays(architecture_, arrays);
    Buffer<Real> buffer(has_moments ? architecture_.weights_size : 0);
    write_arrays(architecture_, arrays, buffer.data());
    return buffer;
  };
  check_arrays(architecture_, state.weights);
  Buffer<Real> first = buffer_of(state.first_moments);
  Buffer<Real> second = buffer_of(state.second_moments);
  Team alone(1);
  Weights copy = copy_weights(alone);
  write_arrays(architecture_, state.weights, copy->data());

  const auto locked = lock();
  weights_.swap(copy);
  std::swap(first_moments_, first);
  std::swap(second_moments_, second);
  counters = state.counters;
}

void TrainingState::begin_epoch(Team& team) {
  Weights copy = copy_weights(team);
  const auto locked = lock();
  first_moments_.reserve(architecture_.weights_size);
  second_moments_.reserve(architecture_.weights_size);
  previous_ = std::exchange(weights_, std::move(copy));
  counters_before_epoch_ = counters;
}

void TrainingState::undo_epoch() {
  weights_.swap(previous_);
  std::fill_n(first_moments(), first_moments_.size(), Real{0});
  std::fill_n(second_moments(), second_moments_.size(), Real{0});
  counters = counters_before_epoch_;
  counters.optimizer_steps = 0;
}

}  // namespace brisknet::BRISKNET_VARIANT
