// The first half of a step: the forward pass, the losses and the backward pass. It changes no
// weight.
#pragma once

#include <span>
#include <vector>

#include "graph/workspace.hpp"
#include "parallel/executor.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// How many slices a batch is cut into. It depends on shapes alone, as the bits depend on it.
Index count_slices(const Program& prediction, Index batch_rows);

/// Runs a program's tasks on a batch. It knows nothing of the layers behind them.
class Backpropagation {
 public:
  Backpropagation(const Program& program, const Workspace& workspace);

  [[nodiscard]] Index slice_rows() const { return slice_rows_; }
  /// Whether threads could share the columns of large tasks instead of the rows.
  [[nodiscard]] bool can_divide_columns(Division division) const;

  /// Leaves each slice's losses and partial gradients, and the deltas that the update needs.
  /// Returns the most threads that it divided the rows or the columns among.
  int run(const Batch& batch, const Executor& executor) const;

 private:
  using TaskList = std::span<const BoundTask>;

  /// The task that decides whether and how threads share the columns of the first of these.
  static const Task& leader(TaskList tasks);
  int run_by_rows(TaskList tasks, const Batch& batch, const Executor& executor) const;
  void run_by_tiles(const BoundTask& task, Index strips, const Batch& batch,
                    const Executor& executor) const;
  void run_on_batch(const BoundTask& task, const Batch& batch, const Executor& executor) const;

  const Program& program_;
  const Workspace& workspace_;
  Index slice_rows_;
  // A microbatch is whole slices or a fixed part of one, so a slice is always summed the same way.
  Index microbatch_slices_;
  Index microbatch_rows_;
};

}  // namespace brisknet::BRISKNET_VARIANT
