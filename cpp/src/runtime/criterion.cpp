#include "runtime/criterion.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <utility>

#include "kernels/named.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

const Loss& loss_after(const std::string& name, const std::string& activation) {
  for (const Loss& loss : losses()) {
    if (loss.name == name && (loss.absorbs.empty() || loss.absorbs == activation)) return loss;
  }
  const std::string wanted(find_named(losses(), name, "loss").absorbs);
  throw std::invalid_argument("the loss '" + name + "' must follow the activation '" + wanted +
                              "', not '" + activation + "'");
}

}  // namespace

Criterion::Criterion(Objective wanted, const Layer& last_layer, const Shape& output)
    : objective(std::move(wanted)) {
  require(objective.l2 >= 0 && std::isfinite(objective.l2), "l2 must be finite and at least 0");
  if (objective.loss == "custom") {
    require(static_cast<bool>(objective.custom), "the loss 'custom' needs a function");
    return;
  }
  loss_ = &loss_after(objective.loss, last_layer.activation);
  require(loss_->absorbs != "softmax" || output.pixels() == 1,
          "cross-entropy needs one softmax per example; flatten or pool before it");
  const std::vector<double>& given = objective.parameters;
  require(given.size() <= 1 || std::ssize(given) == output.size(),
          "a loss takes one parameter, or one per output");
  parameters_.assign(given.begin(), given.end());
  parameters_.resize(output.size(),
                     static_cast<Real>(given.empty() ? loss_->default_parameter : given[0]));
}

void Criterion::check(const Dataset& data) const {
  const Index rows = row_count(data.inputs);
  require(data.size() > 0, "the data has no rows");
  require(data.weights.empty() || std::ssize(data.weights) == rows,
          "there must be one sample weight per row");
  if (data.rows) {
    require(std::ranges::all_of(*data.rows, [rows](Index row) { return row >= 0 && row < rows; }),
            "a selected row is out of range");
  }
  if (is_custom()) return;
  require(data.targets.rows == rows, "inputs and targets must have the same number of rows");
  require(data.targets.columns == (data.class_indices ? 1 : std::ssize(parameters_)),
          "targets must be one class index, or one value per output");
}

double Criterion::divisor(const Dataset& data, Selection rows) const {
  if (!objective.per_weight || data.weights.empty()) return static_cast<double>(rows.count);
  double total = 0;
  for (Index i = 0; i < rows.count; ++i) total += data.weights[rows[i]];
  return total > 0 ? total : INFINITY;  // rows without weight add nothing, not even a penalty
}

Index Criterion::scratch_size(Index rows, Index outputs) {
  return rows * padded(outputs) + padded(rows) + 2 * lanes * (outputs + 1);
}

double Criterion::apply(const Dataset& data, Selection rows, double divisor, ConstBlock outputs,
                        Block delta, Real* scratch) const {
  const Block targets{scratch, rows.count, data.targets.columns, padded(data.targets.columns)};
  gather(data.targets, rows, 0, targets);
  Real* const weights = targets.row(rows.count);
  const double factor = objective.scale / divisor;
  const bool weighted = !data.weights.empty();
  // Scaled in double, since weights far from 1 may well be beyond float32 until they are divided.
  for (Index i = 0; weighted && i < rows.count; ++i) {
    weights[i] = static_cast<Real>(data.weights[rows[i]] * factor);
  }
  return apply_loss(*loss_,
                    {outputs, targets, data.class_indices, weighted ? weights : nullptr,
                     parameters_.data(), weighted ? 1 : factor},
                    delta, weights + padded(rows.count));
}

Selection rows_of(const Dataset& data) {
  return {data.rows ? data.rows->data() : nullptr, 0, data.size()};
}

}  // namespace brisknet::BRISKNET_VARIANT
