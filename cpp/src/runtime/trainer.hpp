#pragma once

#include <cstdint>
#include <functional>

#include "runtime/backpropagation.hpp"
#include "runtime/parameters.hpp"
#include "runtime/updater.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// The parts of a network that training reads and changes.
struct Trainee {
  Parameters& parameters;
  Counters& counters;
  const Criterion& criterion;
  const Optimizer& optimizer;
  Key seed;
  int max_threads;
  const std::function<void()>& poll;
};

/// Takes steps on batches of one size. Its memory is all allocated before the first of them.
class Trainer {
 public:
  Trainer(const Architecture& architecture, const GraphOptions& options, bool custom_loss);

  [[nodiscard]] bool suits(const GraphOptions& options, bool custom_loss) const {
    return graph_.options == options && custom_loss_ == custom_loss;
  }

  Cost train_epoch(const Trainee& trainee, const Dataset& data, const Epoch& epoch);
  Cost compute_gradients(const Trainee& trainee, const Dataset& data);
  Trace trace(const Trainee& trainee, const Dataset& data, const Layer& last_layer);

 private:
  [[nodiscard]] int useful_threads(int limit) const;
  void prepare(const Team& team);
  Selection epoch_order(const Trainee& trainee, const Dataset& data, bool shuffle, Watch& watch);
  Batch batch_of(const Trainee& trainee, const Dataset& data, Selection rows) const;
  [[noreturn]] void undo_epoch(const Trainee& trainee, const Counters& before) const;

  Graph graph_;
  bool custom_loss_;
  Updater updater_;
  Backpropagation backpropagation_;
  Tuner tuner_;
  int tuned_threads_ = 1;
  Buffer<std::int64_t> order_;
  Buffer<Real> weights_before_;
};

}  // namespace brisknet::BRISKNET_VARIANT
