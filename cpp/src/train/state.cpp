#include "train/state.hpp"

#include <algorithm>
#include <utility>

#include "base/tuning.hpp"
#include "parallel/part.hpp"
#include "simd/vec.hpp"

namespace brisknet::BRISKNET_VARIANT {

namespace {

/// to = from + share * (towards - from)
void blend_values(const Real* from, const Real* towards, double share, Index count, Real* to) {
  if (share == 1) {  // exactly
    std::copy_n(towards, count, to);
    return;
  }
  for (Index i = 0; i < count; i += lanes) {
    const Vec old = load(from + i);
    store(to + i, fma(load(towards + i) - old, share, old));
  }
}

}  // namespace

TrainingState::TrainingState(const Architecture& architecture, Key seed)
    : architecture_(architecture),
      weights_(std::make_shared<Buffer<Real>>(initial_weights(architecture, seed))) {}

State TrainingState::read(bool with_moments) const {
  const auto locked = lock();
  State state{.weights = read_arrays(architecture_, weights()), .counters = counters};
  if (with_moments && counters.optimizer_steps > 0 && second_moments_.size() > 0) {
    state.first_moments = read_arrays(architecture_, first_moments());
    state.second_moments = read_arrays(architecture_, second_moments());
    if (unaveraged_.size() > 0) state.unaveraged = read_arrays(architecture_, unaveraged_.data());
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

TrainingState::Weights TrainingState::spare_weights() {
  Weights copy;
  {
    const auto locked = lock();
    copy = std::exchange(previous_, nullptr);
  }
  const bool unused = copy.use_count() == 1;
  Weights(copy).reset();  // unlike `use_count`, dropping a reference is ordered after others' reads
  return unused ? copy : std::make_shared<Buffer<Real>>(architecture_.weights_size);
}

TrainingState::Weights TrainingState::copy_weights(Team& team) {
  Weights copy = spare_weights();
  const Index size = architecture_.weights_size;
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
  if (unaveraged_.size() > 0) write_arrays(architecture_, arrays, unaveraged_.data());
  if (first_moments_.size() > 0) previous_ = std::move(copy);
}

void TrainingState::blend(const Buffer<Real>& other, double share, int threads,
                          const Overwrite& overwrite) {
  const Index size = architecture_.weights_size;
  Team team(static_cast<int>(
                std::clamp<Index>(size / tuning::least_values_to_blend_per_thread, 1, threads)),
            size < tuning::values_worth_a_wake ? Team::brief : Team::lasting);
  const auto blend_into = [&](const Real* from, Real* to) {
    team.share(team.size(), team.size(), [&](Part part, int /*thread*/) {
      const auto [first, count] = part.of(size, per_cache_line);
      blend_values(from + first, other.data() + first, share, count, to + first);
    });
  };
  auto locked = lock();
  if (!overwrite([&] { blend_into(weights(), weights()); })) {
    locked.unlock();
    Weights blended = spare_weights();
    blend_into(weights(), blended->data());
    locked.lock();
    previous_ = std::exchange(weights_, std::move(blended));
  }
  if (unaveraged_.size() > 0) blend_into(unaveraged_.data(), unaveraged_.data());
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
  Buffer<Real> unaveraged;
  if (!state.unaveraged.empty()) {
    check_arrays(architecture_, state.unaveraged);
    unaveraged.reserve(architecture_.weights_size);
    std::copy_n(copy->data(), architecture_.weights_size, unaveraged.data());
    write_arrays(architecture_, state.unaveraged, unaveraged.data());
  }

  const auto locked = lock();
  weights_.swap(copy);
  std::swap(first_moments_, first);
  std::swap(second_moments_, second);
  std::swap(unaveraged_, unaveraged);
  counters = state.counters;
}

void TrainingState::begin_epoch(Team& team, bool averages) {
  Weights copy = copy_weights(team);
  const auto locked = lock();
  first_moments_.reserve(architecture_.weights_size);
  second_moments_.reserve(architecture_.weights_size);
  if (averages) {
    const bool begins = unaveraged_.size() == 0;
    unaveraged_.reserve(architecture_.weights_size);
    // A layer that has been frozen stays at its average.
    for (const Parameter& parameter : architecture_.parameters) {
      if (begins || !architecture_.graph.layers[parameter.layer].trainable)
        std::copy_n(weights() + parameter.offset, parameter.size(),
                    unaveraged_.data() + parameter.offset);
    }
  } else {
    unaveraged_ = {};
  }
  previous_ = std::exchange(weights_, std::move(copy));
  counters_before_epoch_ = counters;
}

void TrainingState::average(double share, const Executor& executor) {
  const Index size = architecture_.weights_size;
  const Index parts =
      size < tuning::least_values_to_copy_in_parallel ? 1 : executor.strategy.threads;
  executor.team.share(executor.strategy.threads, parts, [&](Part part, int /*thread*/) {
    const auto [first, count] = part.of(size, per_cache_line);
    blend_values(weights() + first, unaveraged_.data() + first, share, count, weights() + first);
  });
}

void TrainingState::drop_previous() {
  const auto locked = lock();
  if (architecture_.weights_size >= tuning::least_weights_to_free) previous_ = nullptr;
}

void TrainingState::undo_epoch() {
  weights_.swap(previous_);
  unaveraged_ = {};
  std::fill_n(first_moments(), first_moments_.size(), Real{0});
  std::fill_n(second_moments(), second_moments_.size(), Real{0});
  counters = counters_before_epoch_;
  counters.optimizer_steps = 0;
}

}  // namespace brisknet::BRISKNET_VARIANT
