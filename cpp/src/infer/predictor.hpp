#pragma once

#include <memory>
#include <span>
#include <utility>

#include "graph/threading.hpp"
#include "graph/workspace.hpp"
#include "infer/plan.hpp"
#include "parallel/executor.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// What one prediction reads and writes.
struct Prediction {
  std::span<const Input> inputs;
  std::span<const Output> outputs;
  Selection rows;
  // To evaluate as well:
  const Dataset* data = nullptr;
  const Objective* objective = nullptr;
  std::span<double> costs{};  ///< receives each loss, then the penalty
  // Where lengths are free:
  const Lengths* lengths = nullptr;
  Real* state = nullptr;  ///< of a stream
  Index directions = 1;   ///< of a Jacobian
  Key noise{};            ///< of dropout
};

/// Takes any number of rows through a plan, a microbatch at a time. It holds a caller's workspace.
class Predictor {
 public:
  explicit Predictor(std::shared_ptr<const Program> compiled);

  [[nodiscard]] Scratch scratch() const { return workspace_.scratch(0); }
  /// Returns whether all the inputs that it read were finite.
  bool run(const Prediction& prediction, Threading& threading);

  const std::shared_ptr<const Program> program;
  std::shared_ptr<const Plan> plan;

 private:
  struct Choice {
    Strategy strategy{};
    bool timed = false;  ///< the tuner is to hear how long the call took
    Team::Length length = Team::lasting;
  };

  [[nodiscard]] Choice choose(const Batch& batch, const Threading& threading);
  // How much work threads could share in each way.
  [[nodiscard]] double work_by_rows(const Batch& batch) const;
  [[nodiscard]] double work_by_columns(const Batch& batch, int max_threads) const;
  /// A loss is summed slice by slice, so the size of the slices must not depend on the team.
  [[nodiscard]] Index slice_rows(Index rows) const;
  void run_by_rows(const Batch& batch, const Executor& executor) const;
  void run_microbatch(const Batch& batch, const Executor& executor, Range rows, int thread) const;

  void run_tasks(std::span<const BoundTask> tasks, const Batch& batch, const Executor& executor,
                 Range rows, int thread, Index direction) const;

  Workspace workspace_;
  Tuner tuner_;
  std::pair<Index, int> tuned_for_;  // rows and threads
  std::vector<double> losses_;
  Buffer<Index> starts_;
};

}  // namespace brisknet::BRISKNET_VARIANT
