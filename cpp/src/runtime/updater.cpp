#include "runtime/updater.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace brisknet::BRISKNET_VARIANT {
namespace {

constexpr double update_work = 20;  // per weight, in multiplications
constexpr Index granule_values = 768;

}  // namespace

Updater::Updater(const Graph& graph, const Architecture& architecture) : graph_(graph) {
  const GraphOptions& options = graph.options;
  for (Index index = 0; index < graph.size(); ++index) {
    const Node& node = *graph.nodes[index];
    for (const Parameter& parameter : node.parameters) {
      if (!node.learns || parameter.role == Parameter::statistic) continue;
      const Index width = padded(parameter.columns);
      const Index granule_rows = ceil_div(granule_values, width);
      // A product needs many rows to pay for reading the batch's deltas. The longer the batch,
      // the less it matters whether the result then fits the cache.
      const bool multiplied = !parameter.sliced && !(options.sparse && index == 0);
      const Index wanted_rows = multiplied ? std::clamp<Index>(options.batch_rows, 6, 144) : 1;
      const Index block_rows = round_up(
          parameter.whole ? parameter.rows : std::max(wanted_rows, 4096 / width), granule_rows);
      scratch_size_ = std::max(
          scratch_size_, std::min(block_rows, parameter.rows) * stride_for(parameter.columns));
      const Index terms = multiplied ? options.batch_rows : 2 * options.slices;
      const double work = static_cast<double>(width) * (static_cast<double>(terms) + update_work);
      const Index granules = ceil_div(parameter.rows, granule_rows);
      learners_.push_back({index, parameter, architecture.layers[node.source], granule_rows,
                           granules, block_rows / granule_rows, std::ssize(sums_), work});
      sums_.resize(sums_.size() + granules);
      work_ += work * static_cast<double>(parameter.rows);
    }
  }
}

inline ConstBlock Updater::gradient(const Job& job, const Learner& learner, Index first_row,
                                    Index rows, int part) const {
  const Parameter& parameter = learner.parameter;
  const Step& step = job.step;
  const Block result = parameter.at(job.workspace.scratch(part)).middle_rows(0, rows);
  if (!parameter.sliced) {
    const Work batch = job.workspace.work(learner.node, {step, 0, step.rows.count, 0});
    graph_.nodes[learner.node]->batch_gradient(batch, first_row, result);
    return result;
  }
  const Block partial =
      parameter.at(step.partials + parameter.partial_offset).middle_rows(first_row, rows);
  if (step.slices() == 1) return partial;
  sum_blocks(partial, step.slices(), step.partials_per_slice, result);
  return result;
}

template <typename Use>
void Updater::for_each_gradient(const Job& job, const Real* stored, Use use) {
  if (stored == nullptr) {
    for (const NodePointer& node : graph_.nodes) {
      if (node->learns) node->begin_batch_gradient(job.step);
    }
  }
  constexpr double least_work = 100'000;
  const int parts =
      static_cast<int>(std::clamp<double>(work_ / least_work, 1, job.crew.strategy.threads));

  // Each part takes the same share of every matrix, as it does of a divided layer's input.
  job.crew.team.run(parts, [&](int part) {
    const Share share{part, parts};
    for (const Learner& learner : learners_) {
      const Index step = learner.granule_rows;
      const Index end = share.end(learner.granules);
      for (Index index = share.begin(learner.granules); index < end;) {
        const Index stop = index + even_part(end - index, learner.block_granules, 1);
        const Index first = index * step;
        const Index rows = std::min(stop * step, learner.parameter.rows) - first;
        if (job.crew.watch.interrupts(part, learner.work_per_row * static_cast<double>(rows)))
          return;

        const ConstBlock block = stored == nullptr
                                     ? gradient(job, learner, first, rows, part)
                                     : learner.parameter.in(stored).middle_rows(first, rows);
        for (Index row = 0; index < stop; ++index, row += step) {
          sums_[learner.first_sum + index] =
              use(learner, first + row, block.middle_rows(row, std::min(step, rows - row)));
        }
      }
    }
  });
  job.crew.watch.rethrow();
}

double Updater::keep(const Job& job, Real limit) {
  Real* const gradients = job.parameters.store(Store::gradients);
  for_each_gradient(job, nullptr, [&](const Learner& learner, Index row, ConstBlock gradient) {
    const Parameter& parameter = learner.parameter;
    const Block to = parameter.in(gradients).middle_rows(row, gradient.rows);
    store_gradient(gradient, parameter.in(job.step.weights).middle_rows(row, gradient.rows),
                   static_cast<Real>(parameter.role == Parameter::weights ? job.l2 : 0), limit, to);
    return sum_of_squares(to);
  });
  return std::accumulate(sums_.begin(), sums_.end(), 0.0);
}

double Updater::descend(const Job& job, const Descent& descent) {
  const Optimizer& optimizer = descent.optimizer;
  const auto step = static_cast<double>(descent.step);
  UpdateSettings common{.optimizer = &optimizer,
                        .rate = descent.rate,
                        .first_correction = 1 - std::pow(optimizer.momentum, step),
                        .second_correction = std::sqrt(1 - std::pow(optimizer.decay, step)),
                        .gradient_scale = 1,
                        .l2 = job.l2,
                        .weight_decay = optimizer.weight_decay};
  const Real* stored = nullptr;
  if (optimizer.clip_norm > 0 || optimizer.clip_value > 0) {
    const double limit = optimizer.clip_value > 0 ? optimizer.clip_value : INFINITY;
    const double norm = std::sqrt(keep(job, static_cast<Real>(limit)));
    if (optimizer.clip_norm > 0) {
      common.gradient_scale = std::min(optimizer.clip_norm / (norm + 1e-6), 1.0);
    }
    common.l2 = 0;  // it is in the stored gradient
    stored = job.parameters.store(Store::gradients);
  }

  Real* const first_moments = job.parameters.store(Store::first_moment);
  Real* const second_moments = job.parameters.store(Store::second_moment);
  for_each_gradient(job, stored, [&](const Learner& learner, Index row, ConstBlock gradient) {
    const Parameter& parameter = learner.parameter;
    const bool is_matrix = parameter.role == Parameter::weights;
    UpdateSettings settings = common;
    settings.rate *= parameter.role == Parameter::bias ? learner.layer.bias_rate_factor
                                                       : learner.layer.rate_factor;
    settings.weight_decay *= learner.layer.decay_factor;
    if (!is_matrix) settings.l2 = 0;
    if (!is_matrix && !optimizer.decay_biases) settings.weight_decay = 0;

    const Block weights = parameter.in(job.step.weights).middle_rows(row, gradient.rows);
    const Index offset = weights.data - job.step.weights;
    const double squares = descent.rule.apply(
        {gradient, weights, first_moments + offset, second_moments + offset}, settings);
    return is_matrix || std::isnan(squares) ? squares : 0;
  });
  return std::accumulate(sums_.begin(), sums_.end(), 0.0);
}

}  // namespace brisknet::BRISKNET_VARIANT
