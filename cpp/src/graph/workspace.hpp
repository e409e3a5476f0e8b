#pragma once

#include "base/tuning.hpp"
#include "graph/program.hpp"
#include "platform/buffer.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// The memory in which one caller, with its threads, runs a program.
class Workspace {
 public:
  /// Each thread's scratch has room for the nodes' needs, and for `extra_scratch` values.
  explicit Workspace(const Program& program, Index extra_scratch = 0);

  /// Makes room for a team. Nothing else allocates.
  void reserve(int threads);

  [[nodiscard]] Scratch scratch(int thread) const {
    return {scratch_.data() + thread * scratch_size_, packing_.data()[thread]};
  }

  /// Some rows in the hands of one thread.
  [[nodiscard]] Work work(const Binding& binding, const Batch& batch, Range rows,
                          int thread) const {
    Real* const arrays = arrays_.data() + (program_.holds_batch ? 0 : thread * arrays_size_);
    return {batch,          binding, rows.first,
            rows.count,     arrays,  program_.holds_batch ? rows.first : 0,
            scratch(thread)};
  }

  /// One thread's part of rows that lie in the first thread's arrays.
  [[nodiscard]] Work work(const Binding& binding, const Batch& batch, Range rows, Part part,
                          int thread) const {
    return {batch,           binding,
            rows.first,      rows.count,
            arrays_.data(),  program_.holds_batch ? rows.first : 0,
            scratch(thread), part};
  }

 private:
  const Program& program_;
  Index arrays_size_;
  Index scratch_size_;
  Buffer<Real> arrays_;
  Buffer<Real> scratch_;
  Buffer<Packing> packing_;
};

/// Whether threads may share a task's columns, and for so many rows would gain by it.
inline bool worth_dividing(const Task& task, Index rows, Division division) {
  const Index work = task.work_per_row * std::max(rows, tuning::rows_for_free);
  const bool allowed =
      task.scope == Task::columns || (task.scope == Task::columns_of_one_row && rows == 1);
  return allowed && (division == Division::columns || work >= tuning::least_work_to_divide_columns);
}

/// The work that a task counts for, between readings of the clock.
inline double work_of(const Task& task, Index rows) {
  return static_cast<double>(rows) *
         static_cast<double>(task.work_per_row + tuning::work_to_move_a_row);
}

/// Throws std::invalid_argument if a node has found a token or a sparse index out of range.
void require_valid_indices(const Batch& batch);

}  // namespace brisknet::BRISKNET_VARIANT
