#include "runtime/trainer.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "kernels/named.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

double l2_of(const Batch& batch) {
  const Objective& objective = batch.criterion.objective;
  return objective.per_weight ? objective.l2 / batch.divisor : objective.l2;
}

double penalty_of(double l2, double squared_weights) {
  return l2 == 0 ? 0 : l2 / 2 * squared_weights;
}

std::vector<Real> packed(ConstBlock block) {
  Buffer<Real>::check_fits(block.rows * block.columns);
  std::vector<Real> values(block.rows * block.columns);
  copy_to_packed(block, values.data());
  return values;
}

}  // namespace

Trainer::Trainer(const Architecture& architecture, const GraphOptions& options, bool custom_loss)
    : graph_(architecture, options),
      custom_loss_(custom_loss),
      updater_(graph_, architecture),
      backpropagation_(graph_, custom_loss, updater_.scratch_size()) {}

int Trainer::useful_threads(int limit) const {
  constexpr double least_work = 250'000;  // about five microseconds
  const double work = updater_.work() + 3 * static_cast<double>(graph_.work_per_row) *
                                            static_cast<double>(graph_.options.batch_rows);
  return static_cast<int>(std::clamp<double>(work / least_work, 1, limit));
}

void Trainer::prepare(const Team& team) {
  backpropagation_.workspace().reserve(team.size());
  if (team.size() == 1 || team.size() == tuned_threads_) return;
  // Each thread reads all the weights for its rows, which few rows do not repay.
  const bool columns = backpropagation_.divides_by_columns();
  std::vector<Strategy> strategies;
  for (int threads = team.size(); threads > 1; threads /= 2) {
    const bool few_rows = graph_.options.batch_rows < Index{48} * threads;
    strategies.push_back({threads, columns && few_rows});
    if (columns) strategies.push_back({threads, !few_rows});
  }
  strategies.push_back({1});
  tuner_ = Tuner(strategies);
  tuned_threads_ = team.size();
}

Selection Trainer::epoch_order(const Trainee& trainee, const Dataset& data, bool shuffle,
                               Watch& watch) {
  const Selection given = rows_of(data);
  if (!shuffle) return given;
  order_.reserve(given.count);
  std::int64_t* const order = order_.data();
  const auto poll_at = [&watch](Index i) {  // a hundred million rows take seconds
    if (i % 65536 != 65535) return;
    watch.read();
    watch.rethrow();
  };
  for (Index i = 0; i < given.count; poll_at(i++)) order[i] = given[i];
  const Key key = trainee.seed[shuffling][trainee.counters.epochs];
  for (Index i = given.count - 1; i > 0; poll_at(i--))
    std::swap(order[i], order[key[i].below(i + 1)]);
  return {order, 0, given.count};
}

Batch Trainer::batch_of(const Trainee& trainee, const Dataset& data, Selection rows) const {
  Step step{.weights = trainee.parameters.weights(),
            .inputs = &data.inputs,
            .rows = rows,
            .noise = trainee.seed[noise][trainee.counters.steps]};
  backpropagation_.slice(step);
  return {step, data, trainee.criterion, trainee.criterion.divisor(data, rows)};
}

Cost Trainer::train_epoch(const Trainee& trainee, const Dataset& data, const Epoch& epoch) {
  Parameters& parameters = trainee.parameters;
  Counters& counters = trainee.counters;
  const Counters before = counters;
  const UpdateRule& rule = find_named(update_rules(), trainee.optimizer.rule, "optimizer");
  const Index batch_rows = graph_.options.batch_rows;
  const double frozen_squares =
      trainee.criterion.objective.l2 == 0 ? 0 : parameters.sum_of_squared_weights(true);

  Team team(useful_threads(trainee.max_threads));
  prepare(team);
  parameters.store(Store::first_moment);  // if memory is short, fail before anything changes
  parameters.store(Store::second_moment);
  weights_before_.reserve(parameters.size());
  const int copiers = parameters.size() < 100'000 ? 1 : team.size();
  team.run(copiers, [&](int part) {
    const Share share{part, copiers};
    const Index first = share.begin(parameters.size());
    std::copy_n(parameters.weights() + first, share.end(parameters.size()) - first,
                weights_before_.data() + first);
  });
  Watch watch(trainee.poll);
  team.poll_while_waiting(watch);
  const Selection order = epoch_order(trainee, data, epoch.shuffle, watch);

  Cost total;
  double clock = watch.read();
  for (Index index = 0; total.rows < order.count && (index == 0 || clock < epoch.seconds);
       ++index) {
    const Index rows = std::min(batch_rows, order.count - total.rows);
    Batch batch = batch_of(trainee, data, order.middle(total.rows, rows));
    batch.step.learning = true;
    const Crew crew{team, team.size() == 1 ? Strategy{} : tuner_.current(), watch};
    const double l2 = l2_of(batch);
    const double rate = epoch.rates.empty() ? epoch.rate : epoch.rates[index];

    const double loss = backpropagation_.run(batch, crew);
    if (!std::isfinite(loss)) undo_epoch(trainee, before);
    const double squares =
        updater_.descend({batch.step, backpropagation_.workspace(), parameters, crew, l2},
                         {trainee.optimizer, rule, rate, counters.optimizer_steps + 1});
    if (std::isnan(squares)) undo_epoch(trainee, before);

    ++counters.steps;
    ++counters.optimizer_steps;
    total.loss += loss * static_cast<double>(rows);
    total.penalty += penalty_of(l2, squares + frozen_squares) * static_cast<double>(rows);
    total.rows += rows;
    const double started = std::exchange(clock, watch.read());
    watch.rethrow();
    if (rows == batch_rows && team.size() > 1) tuner_.record(clock - started);
  }
  if (!std::isfinite(total.loss + total.penalty) || !parameters.statistics_finite()) {
    undo_epoch(trainee, before);
  }
  ++counters.epochs;
  const auto rows = static_cast<double>(total.rows);
  return {total.loss / rows, total.penalty / rows, total.rows};
}

void Trainer::undo_epoch(const Trainee& trainee, const Counters& before) const {
  std::copy_n(weights_before_.data(), trainee.parameters.size(), trainee.parameters.weights());
  trainee.parameters.clear_moments();
  trainee.counters = {before.steps, before.epochs, 0};
  throw Divergence(
      "training diverged, and the weights from before this epoch were restored; lower the learning "
      "rate, or scale the inputs and targets");
}

Cost Trainer::compute_gradients(const Trainee& trainee, const Dataset& data) {
  Team team(useful_threads(trainee.max_threads));
  prepare(team);
  Watch watch(trainee.poll);
  team.poll_while_waiting(watch);
  const Crew crew{team, team.size() == 1 ? Strategy{} : tuner_.current(), watch};
  const Batch batch = batch_of(trainee, data, rows_of(data));
  const double l2 = l2_of(batch);

  watch.read();
  const double loss = backpropagation_.run(batch, crew);
  updater_.keep({batch.step, backpropagation_.workspace(), trainee.parameters, crew, l2},
                std::numeric_limits<Real>::infinity());
  if (team.size() > 1) tuner_.record(watch.read());
  watch.rethrow();
  return {loss, l2 == 0 ? 0 : penalty_of(l2, trainee.parameters.sum_of_squared_weights(false)),
          data.size()};
}

Trace Trainer::trace(const Trainee& trainee, const Dataset& data, const Layer& last_layer) {
  Trace result;
  result.cost = compute_gradients(trainee, data);
  const Workspace& workspace = backpropagation_.workspace();
  const Step step;
  const Piece all{step, 0, data.size(), 0};
  for (const auto [z, a] : graph_.layer_tensors) {
    result.z.emplace_back(packed(workspace.values(z, all)));
    result.a.emplace_back(packed(workspace.values(a, all)));
    result.delta.emplace_back(packed(workspace.delta(z, all)));
  }
  if (!graph_.options.tap.activated) {
    const Block outputs = workspace.values(graph_.size(), all);
    activation_of(last_layer).apply(outputs, nullptr, 0, workspace.scratch(0));
    result.a.back() = packed(outputs);
  }
  result.input_gradient = packed(workspace.delta(0, all));
  return result;
}

}  // namespace brisknet::BRISKNET_VARIANT
