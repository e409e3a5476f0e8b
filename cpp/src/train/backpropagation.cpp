#include "train/backpropagation.hpp"

#include <algorithm>
#include <bit>

#include "base/summation.hpp"

namespace brisknet::BRISKNET_VARIANT {

Index count_slices(const Program& prediction, Index batch_rows) {
  using namespace summation;
  bool spatial = false;
  double filter_values = 1;
  for (const Instruction& instruction : prediction.instructions) {
    const Node& node = *instruction.node;
    spatial |= node.output.lines() > 1;
    if (node.inputs.empty() || node.inputs[0].shape.pixels() == 1) continue;
    for (const ParameterUse& use : node.parameters)
      filter_values += static_cast<double>(use.parameter->size());
  }
  const double work =
      static_cast<double>(prediction.work_per_row) * static_cast<double>(batch_rows);
  const auto count = [work](Index most, double least_work) {
    return static_cast<Index>(std::bit_floor(static_cast<std::size_t>(
        std::clamp(work / least_work, 1.0, static_cast<double>(std::max<Index>(most, 1))))));
  };

  const Index least_rows = spatial ? least_spatial_rows_per_slice : least_flat_rows_per_slice;
  const Index by_rows = std::max(batch_rows / least_rows, std::min<Index>(batch_rows, 2));
  const Index by_half_rows =
      std::min(2 * batch_rows / least_rows, spatial ? wanted_spatial_slices : wanted_flat_slices);
  return std::max(
      count(std::min(by_rows, most_slices), least_work_per_slice),
      count(std::min(std::max(by_rows, by_half_rows), most_fine_slices),
            std::max(least_work_per_fine_slice, least_work_per_partial_value * filter_values)));
}

Backpropagation::Backpropagation(const Program& program, const Workspace& workspace)
    : program_(program),
      workspace_(workspace),
      slice_rows_(ceil_div(program.batch_rows, program.slices)),
      microbatch_slices_(std::max<Index>(1, program.microbatch_rows / slice_rows_)),
      microbatch_rows_(ceil_div(microbatch_slices_ * slice_rows_,
                                ceil_div(slice_rows_, program.microbatch_rows))) {}

const Task& Backpropagation::leader(TaskList tasks) {
  return tasks[tasks[0].scope == Task::columns_with_next && tasks.size() > 1 ? 1 : 0];
}

bool Backpropagation::can_divide_columns(Division division) const {
  const auto is_large = [&](const Task& task) {
    return worth_dividing(task, program_.batch_rows, division);
  };
  // Either way, a slice must be summed in one go.
  return slice_rows_ <= program_.microbatch_rows && program_.holds_batch &&
         std::ranges::any_of(program_.passes, is_large);
}

int Backpropagation::run(const Batch& batch, const Executor& executor) const {
  if (!program_.prepare.empty()) {
    executor.share(executor.strategy.threads, [&](Part part, int thread) {
      for (const BoundTask& task : program_.prepare)
        task.run(workspace_.work(*task.binding, batch, {}, part, thread));
    });
  }

  // Threads go on through the tasks with their own rows until they come to one that makes them
  // meet.
  const Division division = executor.forced ? Division::columns : Division::automatic;
  const auto meets = [&](TaskList tasks) {
    return tasks[0].scope == Task::batch ||
           (executor.strategy.by_columns &&
            worth_dividing(leader(tasks), batch.rows.count, division));
  };
  int most_threads = 1;
  for (TaskList rest = program_.passes; !rest.empty();) {
    std::size_t count = 0;
    while (count < rest.size() && !meets(rest.subspan(count))) ++count;
    if (count > 0) {
      most_threads = std::max(most_threads, run_by_rows(rest.first(count), batch, executor));
    } else if (rest[0].scope == Task::batch) {
      run_on_batch(rest[0], batch, executor);
    } else {
      run_by_tiles(rest[0], leader(rest).strips, batch, executor);
      most_threads = executor.strategy.threads;
    }
    executor.poller.rethrow();
    rest = rest.subspan(std::max<std::size_t>(count, 1));
  }
  require_valid_indices(batch);
  return most_threads;
}

int Backpropagation::run_by_rows(TaskList tasks, const Batch& batch,
                                 const Executor& executor) const {
  // Each microbatch is a part of its own, as far as the threads then get equal numbers of them.
  const Index slices = batch.slices();
  const Index parts =
      std::min(slices, round_up(ceil_div(slices, microbatch_slices_), executor.parts()));
  executor.share(parts, [&](Part part, int thread) {
    const Range own = part.of(batch.rows.count, slice_rows_);
    const Index end = own.first + own.count;
    for (Index first = own.first; first < end; first += microbatch_rows_) {
      const Range rows{first, std::min(microbatch_rows_, end - first)};
      for (const BoundTask& task : tasks) {
        if (executor.poller.interrupts(thread, work_of(task, rows.count))) return;
        task.run(workspace_.work(*task.binding, batch, rows, thread));
      }
    }
  });
  return static_cast<int>(std::min<Index>(executor.strategy.threads, parts));
}

void Backpropagation::run_by_tiles(const BoundTask& task, Index strips, const Batch& batch,
                                   const Executor& executor) const {
  // Columns are divided first, so that a thread keeps to the same weights. The number of bands of
  // rows is a divisor of the parts, so that no thread is left without one.
  const Index parts = executor.parts();
  Index bands = std::min(batch.slices(), ceil_div(parts, strips));
  while (parts % bands != 0) --bands;
  executor.share(parts, [&](Part tile, int thread) {
    const Range rows = Part{tile.index % bands, bands}.of(batch.rows.count, slice_rows_);
    const Part columns{tile.index / bands, parts / bands};
    const double work = work_of(task, rows.count) / static_cast<double>(columns.count);
    if (!executor.poller.interrupts(thread, work))
      task.run(workspace_.work(*task.binding, batch, rows, columns, thread));
  });
}

void Backpropagation::run_on_batch(const BoundTask& task, const Batch& batch,
                                   const Executor& executor) const {
  executor.share(std::min(task.strips, executor.parts()), [&](Part part, int thread) {
    task.run(workspace_.work(*task.binding, batch, {0, batch.rows.count}, part, thread));
  });
}

}  // namespace brisknet::BRISKNET_VARIANT
