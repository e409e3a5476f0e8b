#pragma once

#include <cstdint>

#include "graph/threading.hpp"
#include "train/backpropagation.hpp"
#include "train/shuffle.hpp"
#include "train/updater.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// Takes steps on batches of one size. Its memory is all allocated before the first of them.
class Trainer {
 public:
  Trainer(const Architecture& architecture, const Request& request, TrainingState& state, Key seed);

  [[nodiscard]] bool suits(const Request& request) const { return program_.suits(request); }

  Cost train_epoch(const Dataset& data, const Objective& objective, const Optimizer& optimizer,
                   const Epoch& epoch, Threading& threading);
  Gradients gradients(const Dataset& data, const Objective& objective, Threading& threading);
  Trace trace(const Dataset& data, const Objective& objective, Threading& threading);

 private:
  [[nodiscard]] int useful_threads(const Threading& threading) const;
  void prepare(const Team& team, const Objective& objective);
  [[nodiscard]] Executor executor(Team& team, Poller& poller, const Threading& threading) const;
  [[nodiscard]] Batch batch_of(const Dataset& data, const Objective& objective, Selection rows,
                               Real* weights) const;
  /// Applies a step's gradients, or undoes the epoch and throws Divergence. Returns the sum of the
  /// penalised squares of the weights that learn.
  double commit(const Updater::Job& job, const UpdateRule& rule, const UpdateSettings& settings,
                double loss, bool ends_epoch);

  const Architecture& architecture_;
  TrainingState& state_;
  Key seed_;
  Program program_;
  Updater updater_;
  Workspace workspace_;
  Backpropagation backpropagation_;
  Tuner tuner_;
  int tuned_threads_ = 1;
  Buffer<Real> constants_;
  Buffer<Real> partials_;
  Buffer<double> losses_;
  Shuffler shuffler_;
  Buffer<Index> starts_;
};

}  // namespace brisknet::BRISKNET_VARIANT
