#include "infer/predictor.hpp"

#include <algorithm>
#include <array>

#include "base/summation.hpp"
#include "graph/loss.hpp"

namespace brisknet::BRISKNET_VARIANT {

Predictor::Predictor(std::shared_ptr<const Program> compiled)
    : program(std::move(compiled)), workspace_(*program) {
  workspace_.reserve(1);
}

Index Predictor::slice_rows(Index rows) const {
  Index slices = rows < 192 ? 2 : 4;
  if (rows <= 32) {
    // Few rows stay together if threads can share their columns, or if they are not worth sharing.
    Index by_columns = 0;
    for (const Task& task : program->passes)
      by_columns += task.scope == Task::columns ? task.work_per_row : 0;
    const bool is_slight =
        static_cast<double>(rows * program->work_per_row) < 2 * summation::least_work_per_slice;
    slices = is_slight || 2 * by_columns > program->work_per_row ? 1 : 4;
  }
  return std::min(program->microbatch_rows, ceil_div(rows, slices));
}

double Predictor::work_by_rows(const Batch& batch) const {
  if (batch.rows.count == 1) return 0;
  return static_cast<double>(program->work_per_row + tuning::work_to_move_a_row) *
         static_cast<double>(batch.rows.count * batch.directions);
}

double Predictor::work_by_columns(const Batch& batch, int max_threads) const {
  const Index rows = batch.rows.count;
  const Index free_rows = std::max(rows, tuning::rows_for_free);
  if (rows > batch.slice_rows ||  // columns are divided within one microbatch
      rows > tuning::few_prediction_rows_per_thread * max_threads ||
      program->work_per_row * free_rows < tuning::least_work_to_divide_columns) {
    return 0;
  }
  Index divisible = 0;
  for (const Task& task : program->passes)
    divisible += worth_dividing(task, rows, Division::automatic) ? task.work_per_row : 0;
  const bool is_enough = rows == 1 || 2 * divisible > program->work_per_row;
  return is_enough ? static_cast<double>(divisible * free_rows) : 0;
}

Predictor::Choice Predictor::choose(const Batch& batch, const Threading& threading) {
  const Index rows = batch.rows.count;
  if (threading.forced()) {
    const bool by_columns = threading.division == Division::columns && rows <= batch.slice_rows;
    return {{threading.max_threads, by_columns}};
  }
  if (threading.max_threads == 1) return {};
  const auto threads_for = [&](double work) {
    return static_cast<int>(
        std::clamp<double>(work / tuning::least_work_per_thread, 1, threading.max_threads));
  };
  const double work = work_by_rows(batch);
  const double column_work = work_by_columns(batch, threading.max_threads);
  const Strategy by_rows{static_cast<int>(std::min<Index>(threads_for(work), rows))};
  const Strategy by_columns{threads_for(column_work), true};
  const bool is_brief = std::max(work, column_work) < tuning::work_worth_a_wake;
  if (by_columns.threads == 1 && (by_rows.threads == 1 || !is_brief)) return {by_rows};

  // What threads gain here depends on the cores' placement and load, so each way is timed.
  const std::pair shape(rows, threading.max_threads);
  if (std::exchange(tuned_for_, shape) != shape) {
    // The rows come first if each core's cache can hold all the weights. One thread comes last.
    const bool is_small = program->work_per_row <= summation::small_network_in_prediction;
    std::array<Strategy, 3> strategies{};
    std::size_t count = 0;
    for (const Strategy& each :
         {is_small ? by_rows : by_columns, is_small ? by_columns : by_rows}) {
      if (each.threads > 1) strategies[count++] = each;
    }
    tuner_ = Tuner(std::span(strategies).first(count + 1));
  }
  return {tuner_.current(), true, is_brief ? Team::brief : Team::lasting};
}

bool Predictor::run(const Prediction& prediction, Threading& threading) {
  const Index rows = prediction.rows.count;
  Batch batch{.weights = plan->weights->data(),
              .constants = plan->constants.data(),
              .inputs = prediction.inputs,
              .outputs = prediction.outputs,
              .rows = prediction.rows,
              .slice_rows = program->microbatch_rows,
              .noise = prediction.noise,
              .state = prediction.state,
              .state_per_row = program->state_per_row,
              .directions = program->tangents > 0 ? program->tangents : prediction.directions,
              .data = prediction.data,
              .objective = prediction.objective};
  if (program->purpose == Purpose::derivatives && !program->writes_all_gradients) {
    for (const Output& output : batch.outputs)
      std::ranges::fill(std::get<std::span<Real>>(output), 0);
  }
  if (prediction.lengths != nullptr) {
    starts_.reserve(prediction.lengths->classes() * (rows + 1));
    prediction.lengths->write_starts(batch.inputs, batch.rows, starts_.data());
    batch.starts = starts_.data();
  }
  if (batch.objective != nullptr) {
    batch.slice_rows = slice_rows(rows);
    batch.divisor = loss_divisor(*batch.objective, *batch.data, batch.rows);
    batch.losses_per_slice = std::ssize(batch.objective->losses);
    losses_.assign(batch.slices() * batch.losses_per_slice, 0);
    batch.losses = losses_.data();
  }

  const auto [strategy, timed, length] = choose(batch, threading);
  const bool by_columns = strategy.by_columns;
  Team team(strategy.threads, length);
  workspace_.reserve(team.size());
  Poller poller(threading.poll);
  const Executor executor{
      team, poller, {team.size(), by_columns && team.size() > 1}, threading.forced()};
  threading.parts_used = team.size();
  batch.is_divided_row =
      rows == 1 && executor.strategy.by_columns && program->purpose == Purpose::predict;

  if (timed) poller.read();
  if (by_columns || rows == 1) {
    run_microbatch(batch, executor, {0, rows}, 0);
  } else {
    run_by_rows(batch, executor);
  }
  if (timed) tuner_.record(poller.read());
  poller.rethrow();
  require_valid_indices(batch);
  for (Index i = 0; i < batch.losses_per_slice; ++i) prediction.costs[i] = total_loss(batch, i);
  return batch.fault == Fault::none;
}

void Predictor::run_by_rows(const Batch& batch, const Executor& executor) const {
  const Index rows = batch.rows.count;
  const int threads = executor.strategy.threads;
  const Index microbatches = round_up(ceil_div(rows, program->microbatch_rows), threads);
  const Index size = batch.objective != nullptr ? batch.slice_rows : ceil_div(rows, microbatches);
  const Index microbatch_work = size * (program->work_per_row + tuning::work_to_move_a_row);
  const Index per_claim =
      std::clamp<Index>(tuning::work_per_claim / microbatch_work, 1, microbatches / threads);
  const Index parts = std::min(ceil_div(rows, size * per_claim), Queue::most_parts);

  executor.share(parts, [&](Part part, int thread) {
    const Range own = part.of(rows, size);
    const Index end = own.first + own.count;
    for (Index first = own.first; first < end; first += size) {
      if (executor.poller.stopped() || batch.fault != Fault::none) return;
      run_microbatch(batch, executor, {first, std::min(size, end - first)}, thread);
    }
  });
}

void Predictor::run_microbatch(const Batch& batch, const Executor& executor, Range rows,
                               int thread) const {
  const std::span passes(program->passes);
  run_tasks(passes, batch, executor, rows, thread, 0);
  for (Index direction = 1; direction < batch.directions; ++direction)
    run_tasks(passes.subspan(program->shared_passes), batch, executor, rows, thread, direction);
}

void Predictor::run_tasks(std::span<const BoundTask> tasks, const Batch& batch,
                          const Executor& executor, Range rows, int thread, Index direction) const {
  const auto run_task = [direction](const Task& task, Work&& work) {
    work.direction = direction;
    task.run(work);
  };
  const Division division = executor.forced ? Division::columns : Division::automatic;
  for (const BoundTask& task : tasks) {
    if (executor.poller.interrupts(thread, work_of(task, rows.count))) return;
    if (executor.strategy.by_columns && worth_dividing(task, rows.count, division)) {
      // Each of an image's parts reads all of it, so more parts than strips would gain nothing.
      const Index parts =
          task.scope == Task::columns ? executor.parts() : std::min(executor.parts(), task.strips);
      executor.share(parts, [&](Part part, int helper) {
        run_task(task, workspace_.work(*task.binding, batch, rows, part, helper));
      });
    } else {
      run_task(task, workspace_.work(*task.binding, batch, rows, thread));
    }
  }
}

}  // namespace brisknet::BRISKNET_VARIANT
