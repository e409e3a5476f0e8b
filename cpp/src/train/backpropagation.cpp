#include "train/backpropagation.hpp"

#include <algorithm>
#include <bit>

#include "base/summation.hpp"

namespace brisknet::BRISKNET_VARIANT {

Index count_slices(const Program& prediction, Index batch_rows) {
  const bool spatial = std::ranges::any_of(
      prediction.instructions,
      [](const Instruction& instruction) { return instruction.node->output.lines() > 1; });
  const Index least_rows =
      spatial ? summation::least_spatial_rows_per_slice : summation::least_flat_rows_per_slice;
  const Index by_rows =
      std::clamp(batch_rows / least_rows, std::min<Index>(batch_rows, 2), summation::most_slices);
  const double by_work = static_cast<double>(prediction.work_per_row) *
                         static_cast<double>(batch_rows) / summation::least_work_per_slice;
  const double count = std::clamp(by_work, 1.0, static_cast<double>(by_rows));
  return static_cast<Index>(std::bit_floor(static_cast<std::size_t>(count)));
}

Backpropagation::Backpropagation(const Program& program, const Workspace& workspace)
    : program_(program),
      workspace_(workspace),
      slice_rows_(ceil_div(program.batch_rows, program.slices)) {}

bool Backpropagation::divides(TaskList tasks, Index rows, Division division) {
  const bool follows_next = tasks[0].scope == Task::columns_with_next && tasks.size() > 1;
  return worth_dividing(tasks[follows_next ? 1 : 0], rows, division);
}

bool Backpropagation::can_divide_columns(Division division) const {
  const Index rows = program_.batch_rows;
  const auto is_large = [&](const Task& task) { return worth_dividing(task, rows, division); };
  // Either way, a slice must be summed in one go.
  return (rows <= tuning::most_rows_to_divide_columns || division == Division::columns) &&
         slice_rows_ <= program_.microbatch_rows && program_.holds_batch &&
         std::ranges::any_of(program_.passes, is_large);
}

int Backpropagation::run(const Batch& batch, const Executor& executor) const {
  const int threads = executor.strategy.threads;
  const Range all{0, batch.rows.count};
  if (!program_.prepare.empty()) {
    executor.team.run(threads, [&](int thread) {
      for (const BoundTask& task : program_.prepare)
        task.run(workspace_.work(*task.binding, batch, {}, Part{thread, threads}));
    });
  }

  // Threads go on through the tasks with their own rows until they come to one that makes them
  // meet.
  const Division division = executor.forced ? Division::columns : Division::automatic;
  const auto meets = [&](TaskList tasks) {
    return tasks[0].scope == Task::batch ||
           (executor.strategy.by_columns && divides(tasks, all.count, division));
  };
  int most_parts = 1;
  for (TaskList rest = program_.passes; !rest.empty();) {
    std::size_t count = 0;
    while (count < rest.size() && !meets(rest.subspan(count))) ++count;
    const BoundTask& task = rest[0];
    if (count > 0) {
      most_parts = std::max(most_parts, run_by_rows(rest.first(count), batch, executor));
    } else if (task.scope == Task::batch) {
      task.run(workspace_.work(*task.binding, batch, all, 0));
    } else if (!executor.poller.interrupts(0, work_of(task, all.count))) {
      executor.team.run(threads, [&](int thread) {
        task.run(workspace_.work(*task.binding, batch, all, Part{thread, threads}));
      });
      most_parts = threads;
    }
    executor.poller.rethrow();
    rest = rest.subspan(std::max<std::size_t>(count, 1));
  }
  require_valid_indices(batch);
  return most_parts;
}

int Backpropagation::run_by_rows(TaskList tasks, const Batch& batch,
                                 const Executor& executor) const {
  const Index slices = batch.slices();
  const int parts = static_cast<int>(std::min<Index>(executor.strategy.threads, slices));
  // A microbatch is whole slices or a fixed part of one, so a slice is always summed the same way.
  const Index whole_slices =
      std::max<Index>(1, program_.microbatch_rows / slice_rows_) * slice_rows_;
  const Index microbatch_rows =
      ceil_div(whole_slices, ceil_div(whole_slices, program_.microbatch_rows));

  const auto run_part = [&](int thread) {
    const Range own = Part{thread, parts}.of(batch.rows.count, slice_rows_);
    const Index end = own.first + own.count;
    for (Index start = own.first; start < end; start += whole_slices) {
      const Index stop = std::min(start + whole_slices, end);
      for (Index first = start; first < stop; first += microbatch_rows) {
        const Range rows{first, std::min(microbatch_rows, stop - first)};
        for (const BoundTask& task : tasks) {
          if (executor.poller.interrupts(thread, work_of(task, rows.count))) return;
          task.run(workspace_.work(*task.binding, batch, rows, thread));
        }
      }
    }
  };
  executor.team.run(parts, run_part, &executor.poller);
  return parts;
}

}  // namespace brisknet::BRISKNET_VARIANT
