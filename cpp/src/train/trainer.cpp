#include "train/trainer.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/named.hpp"
#include "graph/loss.hpp"
#include "parallel/probe.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

double l2_of(const Batch& batch) {
  return batch.objective->per_weight ? batch.objective->l2 / batch.divisor : batch.objective->l2;
}

double sum_of_losses(const Batch& batch) {
  double total = 0;
  for (Index i = 0; i < std::ssize(batch.objective->losses); ++i) total += total_loss(batch, i);
  return total;
}

bool statistics_are_finite(const Architecture& architecture, const Real* weights) {
  return std::ranges::all_of(architecture.parameters, [=](const Parameter& parameter) {
    return parameter.learns() || all_finite(ParameterUse(parameter).in(weights));
  });
}

/// In the order in which the tuner should try them.
std::vector<Strategy> strategies_for(int most_threads, Index rows, bool has_columns) {
  std::vector<Strategy> strategies;
  const auto add = [&](int threads, int parts_per_thread) {
    const bool few_rows = rows < tuning::few_training_rows_per_thread * threads;
    const bool columns =
        has_columns && threads > 1 && (few_rows || rows <= tuning::most_rows_to_divide_columns);
    strategies.push_back({threads, columns && few_rows, parts_per_thread});
    if (columns) strategies.push_back({threads, !few_rows, parts_per_thread});
  };
  add(most_threads, 1);
  add(most_threads / 2, 1);
  add(most_threads, tuning::most_parts_per_thread);
  for (int threads = most_threads / 4; threads > 0; threads /= 2) add(threads, 1);
  return strategies;
}

}  // namespace

Trainer::Trainer(const Architecture& architecture, const Request& request, TrainingState& state,
                 Key seed)
    : architecture_(architecture),
      state_(state),
      seed_(seed),
      program_(architecture, request),
      updater_(architecture, program_),
      workspace_(program_, updater_.scratch_size()),
      backpropagation_(program_, workspace_),
      constants_(program_.constants_size),
      partials_(program_.partials_per_slice * program_.slices),
      starts_(architecture.lengths.classes() * (program_.batch_rows + 1)) {}

int Trainer::useful_threads(const Threading& threading) const {
  if (threading.forced()) return threading.max_threads;
  // The backward pass takes about twice as long as the forward pass.
  const double work = updater_.work() + 3 * static_cast<double>(program_.work_per_row) *
                                            static_cast<double>(program_.batch_rows);
  return static_cast<int>(
      std::clamp<double>(work / tuning::least_step_work_per_thread, 1, threading.max_threads));
}

void Trainer::prepare(const Team& team, const Objective& objective) {
  const int most = team.wanted();
  workspace_.reserve(most);
  losses_.reserve(losses_per_slice(objective) * program_.slices);
  if (most == 1 || most == tuned_threads_) return;
  tuner_ = Tuner(strategies_for(most, program_.batch_rows,
                                backpropagation_.can_divide_columns(Division::automatic)));
  tuned_threads_ = most;
}

Executor Trainer::executor(Team& team, Poller& poller, const Threading& threading) const {
  team.rebalance();
  if (threading.forced()) {
    const bool columns = threading.division == Division::columns &&
                         backpropagation_.can_divide_columns(Division::columns);
    return {team, poller, {team.size(), columns, 2}, true};
  }
  if (team.size() == 1) return {team, poller, {}};
  Strategy strategy =
      Probe::current == nullptr ? tuner_.current() : Probe::current->choose(tuner_.strategies());
  strategy.threads = std::min(strategy.threads, team.size());
  return {team, poller, strategy};
}

Batch Trainer::batch_of(const Dataset& data, const Objective& objective, Selection rows,
                        Real* weights) const {
  architecture_.lengths.write_starts(data.inputs, rows, starts_.data());
  return {.weights = weights,
          .constants = constants_.data(),
          .inputs = data.inputs,
          .rows = rows,
          .slice_rows = backpropagation_.slice_rows(),
          .noise = seed_[Stream::noise][state_.counters.steps],
          .starts = starts_.data(),
          .partials = partials_.data(),
          .partials_per_slice = program_.partials_per_slice,
          .data = &data,
          .objective = &objective,
          .divisor = loss_divisor(objective, data, rows),
          .losses = losses_.data(),
          .losses_per_slice = losses_per_slice(objective)};
}

Cost Trainer::train_epoch(const Dataset& data, const Objective& objective,
                          const Optimizer& optimizer, const Epoch& epoch, Threading& threading) {
  const UpdateRule& rule = find_named(update_rules(), optimizer.rule, "optimizer");
  Counters& counters = state_.counters;
  const Index batch_rows = program_.batch_rows;
  const Index steps = ceil_div(data.size(), batch_rows);
  const bool resumes = epoch.resume && std::cmp_less(counters.epoch_steps, steps);
  const Index first_step = resumes ? static_cast<Index>(counters.epoch_steps) : 0;
  require(epoch.rates.empty() || std::ssize(epoch.rates) >= steps - first_step,
          "there must be one learning rate per step");
  const double fixed_squares = objective.l2 == 0 ? 0 : updater_.fixed_squares(state_.weights());

  Team team(useful_threads(threading));
  prepare(team, objective);
  state_.begin_epoch(team, optimizer.ema_decay.has_value());
  if (!resumes && counters.epoch_steps > 0) {
    const auto locked = state_.lock();
    ++counters.epochs;
    counters.epoch_steps = 0;
  }
  Poller poller(threading.poll);
  const Selection order =
      epoch.shuffle ? shuffler_.shuffle(rows_of(data), seed_[Stream::shuffling][counters.epochs],
                                        executor(team, poller, threading))
                    : rows_of(data);

  Cost total;
  double clock = poller.read();
  for (Index step = first_step; step < steps && (step == first_step || clock < epoch.seconds);
       ++step) {
    const Index rows = std::min(batch_rows, order.count - step * batch_rows);
    const Batch batch =
        batch_of(data, objective, order.middle(step * batch_rows, rows), state_.stepped_weights());
    const Executor threads = executor(team, poller, threading);
    const Updater::Job job{batch, workspace_, threads, l2_of(batch)};
    const double rate = epoch.rates.empty() ? epoch.rate : epoch.rates[step - first_step];

    threading.parts_used = std::max(threading.parts_used, backpropagation_.run(batch, threads));
    const double loss = sum_of_losses(batch);
    const UpdateSettings settings =
        updater_.prepare(job, optimizer, rate, counters.optimizer_steps + 1);
    const double squares = commit(job, rule, settings, loss, step + 1 == steps);

    total.loss += loss * static_cast<double>(rows);
    if (job.l2 != 0)
      total.penalty += job.l2 / 2 * (squares + fixed_squares) * static_cast<double>(rows);
    total.rows += rows;
    const double started = std::exchange(clock, poller.read());
    poller.rethrow();
    if (rows == batch_rows && team.size() > 1) tuner_.record(clock - started);
  }
  const auto rows = static_cast<double>(total.rows);
  return {total.loss / rows, total.penalty / rows, total.rows};
}

double Trainer::commit(const Updater::Job& job, const UpdateRule& rule,
                       const UpdateSettings& settings, double loss, bool ends_epoch) {
  const auto locked = state_.lock();
  const double squares = std::isfinite(loss) ? updater_.update(job, rule, settings, state_) : NAN;
  for (const BoundTask& task : program_.commit)
    task.run(workspace_.work(*task.binding, job.batch, {0, job.batch.rows.count}, 0));
  if (std::isnan(squares) || (job.l2 != 0 && std::isinf(squares)) ||
      (!program_.commit.empty() && !statistics_are_finite(architecture_, job.batch.weights))) {
    state_.undo_epoch();
    throw Divergence(
        "training diverged, and the weights from before this epoch were restored; lower the "
        "learning "
        "rate, or scale the inputs and targets");
  }
  Counters& counters = state_.counters;
  ++counters.steps;
  ++counters.optimizer_steps;
  if (const std::optional<double>& decay = settings.optimizer->ema_decay) {
    const double early = 4 / (static_cast<double>(counters.optimizer_steps) + 3);
    state_.average(std::max(1 - *decay, early), job.executor);
  }
  counters.epoch_steps = ends_epoch ? 0 : counters.epoch_steps + 1;
  counters.epochs += ends_epoch ? 1 : 0;
  return squares;
}

Gradients Trainer::gradients(const Dataset& data, const Objective& objective,
                             Threading& threading) {
  Team team(useful_threads(threading));
  prepare(team, objective);
  Poller poller(threading.poll);
  const Executor threads = executor(team, poller, threading);
  const Batch batch = batch_of(data, objective, rows_of(data), state_.weights());

  poller.read();
  threading.parts_used = backpropagation_.run(batch, threads);
  updater_.store_gradients({batch, workspace_, threads, l2_of(batch)}, INFINITY);
  if (team.size() > 1) tuner_.record(poller.read());
  poller.rethrow();
  // A trace has every gradient, also of a layer that only the penalty depends on.
  if (program_.purpose == Purpose::trace)
    updater_.store_fixed_gradients(state_.weights(), l2_of(batch));
  return {
      {sum_of_losses(batch), penalty(architecture_, state_.weights(), l2_of(batch)), data.size()},
      read_arrays(architecture_, updater_.gradients())};
}

Trace Trainer::trace(const Dataset& data, const Objective& objective, Threading& threading) {
  Trace result{gradients(data, objective, threading), {}, {}, {}, {}};
  const Batch batch{.rows = rows_of(data), .starts = starts_.data()};
  const Binding binding;
  const Work all = workspace_.work(binding, batch, {0, data.size()}, 0);
  const auto packed = [&](Index value, Array Value::* which) {
    const Value& traced = program_.values[value];
    const Index size = all.lines(traced.layout, data.size() - 1).end() * traced.layout.width();
    Buffer<Real>::check_fits(size);
    std::vector<Real> values(size);  // zeros for the delta of a value that no loss depends on
    if ((traced.*which).exists()) copy_to_packed(all.block(traced.*which), values.data());
    return values;
  };
  for (ValueId value = 0; value < std::ssize(program_.graph_values); ++value) {
    const auto [z, a] = program_.graph_values[value];
    if (architecture_.producer(value) == absent) {
      result.inputs.emplace_back(packed(z, &Value::delta));
      continue;
    }
    result.z.emplace_back(packed(z, &Value::values));
    result.a.emplace_back(packed(a, &Value::values));
    result.delta.emplace_back(packed(z, &Value::delta));
  }
  return result;
}

}  // namespace brisknet::BRISKNET_VARIANT
