#include "graph/loss.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <string>

#include "base/named.hpp"
#include "graph/boundary.hpp"
#include "kernels/losses.hpp"
#include "ops/core/mixup.hpp"
#include "platform/buffer.hpp"
#include "platform/processor.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

bool is_custom(const Loss& loss) { return loss.name == "custom"; }

/// Whether the targets are the loss's gradient, for a loss that the caller has worked out.
bool is_given(const Loss& loss) { return loss.name == "gradient"; }

/// Cross-entropy has a term for each softmax. The other losses take an example as a whole.
bool acts_on_last_axis(const Loss& loss) { return loss.name == "cross_entropy"; }

ValueId value_of(const Architecture& architecture, std::span<const Loss> losses, Index index) {
  if (const std::optional<ValueId>& value = losses[index].value) return *value;
  require(index < std::ssize(architecture.graph.outputs), "there are more losses than outputs");
  return architecture.graph.outputs[index];
}

/// The form of a loss that suits the activation before it. A linear one gives logits.
const LossFunction& function_of(const Architecture& architecture, const Loss& loss, ValueId value) {
  static_cast<void>(architecture.shape(value));
  const Index call = architecture.producer(value);
  const std::string_view activation =
      call == absent ? "linear" : architecture.calls[call].activation->name;
  for (const LossFunction& function : loss_functions()) {
    const bool suits =
        function.absorbs.empty() || function.absorbs == activation || activation == "linear";
    if (function.name == loss.name && suits) return function;
  }
  const std::string wanted(find_named(loss_functions(), loss.name, "loss").absorbs);
  throw std::invalid_argument("the loss '" + loss.name + "' must follow the activation '" + wanted +
                              "', not '" + std::string(activation) + "'");
}

/// Whether a value depends on mixup, so that its targets must be blended too.
bool follows_mixup(const Architecture& architecture, ValueId value) {
  const Graph& graph = architecture.graph;
  std::vector<bool> follows(graph.inputs.size());
  Index mixups = 0;
  for (const Call& call : graph.calls) {
    const bool mixes = graph.layers[call.layer].operation == "mixup";
    mixups += mixes ? 1 : 0;
    follows.push_back(
        mixes || std::ranges::any_of(call.inputs, [&](ValueId input) { return follows[input]; }));
  }
  require(mixups <= 1, "a network may mix its rows only once; join the values before one Mixup");
  return follows[value];
}

double& slice_total(const Batch& batch, Index slice, Index loss) {
  return batch.losses[slice * batch.losses_per_slice + loss];
}

class LossNode final : public Node {
 public:
  LossNode(const LossFunction& function, const Loss& loss, Index index, const Layout& layout,
           bool has_backward, bool mixed)
      : Node(layout),
        function_(function),
        index_(index),
        has_backward_(has_backward),
        mixed_(mixed),
        sums_steps_(!function.averages_outputs && !acts_on_last_axis(loss)),
        target_stride_(layout.ragged() ? layout.example_size() : padded(layout.shape.size())),
        // Few enough for their targets to stay in the first-level cache.
        rows_at_once_(layout.lines() > 1 ? 1 : round_up(ceil_div(4096, target_stride_), lanes)),
        parameters_(layout.width()) {
    const Index given = std::ssize(loss.parameters);
    require(given <= 1 || given == layout.shape.channels || given == layout.width(),
            "a loss takes one parameter, or one per channel or output");
    for (Index i = 0; i < layout.width(); ++i) {
      parameters_[i] =
          static_cast<Real>(given == 0 ? function.default_parameter : loss.parameters[i % given]);
    }
    // The targets and their weights, the rows' weights, and the kernel's own.
    scratch_size = 2 * rows_at_once_ * target_stride_ + padded(rows_at_once_) +
                   loss_scratch_size(layout.width());
    require(!mixed || !layout.ragged(), "Mixup cannot blend targets of free lengths");
    if (mixed) scratch_size += layout.example_size();
    work_per_row = 0;
  }

  [[nodiscard]] Tasks tasks() const override {
    if (has_backward_) return {.backward = {task<&LossNode::backward>(this)}};
    return {.forward = {task<&LossNode::forward>(this)}};
  }

  void forward(const Work& work) const override { backward(work); }  // with no place for the delta

  void backward(const Work& work) const override {
    work.for_each_slice([&](const SliceWork& slice) {
      double& total = slice_total(work.batch, slice.index, index_);
      if (!slice.accumulates()) total = 0;
      const bool blends = mixed_ && work.batch.own_share;
      const Index step = blends ? 1 : rows_at_once_;
      for (Index first = 0; first < slice.rows; first += step) {
        const Work some = slice.middle_rows(first, std::min(step, slice.rows - first));
        total += blends && is_blended(work.batch, some.position)
                     ? blend(some)
                     : apply(some, some.selection(), 1, some.input_delta());
      }
    });
  }

 private:
  /// One row's losses against its own target and its partner's, each by its share.
  [[nodiscard]] double blend(const Work& row) const {
    const double share = row.batch.own_share.value_or(1);
    const Selection partner = row.batch.rows.middle(row.batch.partner(row.position), 1);
    const Block delta = row.input_delta();
    const Block second =
        input().block(row.scratch.values + scratch_size - input().example_size(), 1);
    const double loss =
        apply(row, row.selection(), share, delta) + apply(row, partner, 1 - share, second);
    if (delta.data != nullptr) add(delta, second, delta);
    return loss;
  }

  /// The loss against the targets of `rows`, times `share`.
  [[nodiscard]] double apply(const Work& work, Selection rows, double share, Block delta) const {
    const Target& target = work.batch.data->targets[index_];
    const Index room = rows_at_once_ * target_stride_;
    const ConstBlock targets = read_lines(target.values, rows, work.scratch.values);
    const ConstBlock term_weights =
        target.term_weights ? read_lines(*target.term_weights, rows, work.scratch.values + room)
                            : ConstBlock{};
    Real* const weights = work.scratch.values + 2 * room;
    const Index lines = work.lines(input(), 0).count;

    // Scaled in double, since weights far from 1 may well be beyond float32 until they are divided.
    double factor = share * work.batch.objective->losses[index_].weight /
                    (work.batch.divisor * static_cast<double>(sums_steps_ ? 1 : lines));
    const bool weighs_rows = !target.weights.empty() && lines == 1;
    for (Index i = 0; weighs_rows && i < work.rows; ++i)
      weights[i] = static_cast<Real>(target.weights[rows[i]] * factor);
    if (!target.weights.empty()) factor = weighs_rows ? 1 : factor * target.weights[rows[0]];
    return apply_loss(function_,
                      {work.input(), targets, target.class_indices, weighs_rows ? weights : nullptr,
                       parameters_.data(), factor, term_weights},
                      delta, weights + padded(rows_at_once_));
  }

  /// A row of targets, or of their weights, for each line of the outputs.
  [[nodiscard]] ConstBlock read_lines(const Input& data, Selection rows, Real* room) const {
    const Index columns = column_count(data);
    Block targets{room, rows.count, columns, padded(columns)};
    if (const auto* sequences = std::get_if<Sequences>(&data)) {
      targets.rows = sequences->length(rows[0]);
      gather((*sequences)[rows[0]], {nullptr, 0, targets.rows}, 0, targets);
      return targets;
    }
    gather(std::get<Matrix>(data), rows, 0, targets);
    const Index lines = input().lines();
    return lines == 1 ? targets : Block{room, lines, columns / lines, columns / lines};
  }

  const LossFunction& function_;
  Index index_;
  bool has_backward_;
  bool mixed_;
  bool sums_steps_;  // as it sums all its outputs, where the other losses average
  Index target_stride_;
  Index rows_at_once_;
  std::vector<Real> parameters_;  // per output
};

/// Hands the whole batch to the caller's function. Without a backward pass it adds nothing.
class CustomLossNode final : public Node {
 public:
  CustomLossNode(Index index, const Layout& layout, bool mixed)
      : Node(layout), index_(index), mixed_(mixed) {
    work_per_row = 0;
  }

  [[nodiscard]] Tasks tasks() const override {
    return {.backward = {task<&CustomLossNode::backward>(this, 0, Task::batch)}};
  }

  void forward(const Work& /*work*/) const override {}

  void backward(const Work& work) const override {
    require(!mixed_ || !work.batch.own_share,
            "Mixup cannot blend the targets of a custom loss; use a built-in loss, or no Mixup");
    const Loss& loss = work.batch.objective->losses[index_];
    const ConstBlock outputs = work.input();
    gradient_.reserve(outputs.rows * outputs.columns);
    rows_.reserve(work.rows);
    for (Index i = 0; i < work.rows; ++i) rows_.data()[i] = work.batch.rows[i];
    for (Index slice = 1; slice < work.batch.slices(); ++slice)
      slice_total(work.batch, slice, index_) = 0;
    {
      constexpr Index bytes = sizeof(Real);
      const Subnormals mode(Subnormals::keep);
      slice_total(work.batch, 0, index_) =
          loss.weight * loss.custom({outputs.data, Element::of<Real>(), outputs.rows,
                                     outputs.columns, outputs.stride * bytes, bytes},
                                    std::span(rows_.data(), work.rows),
                                    std::span(gradient_.data(), outputs.rows * outputs.columns));
    }
    const Block delta = work.input_delta();
    if (delta.data == nullptr) return;
    copy_from_packed(gradient_.data(), delta);
    if (loss.weight != 1) rescale(delta, static_cast<Real>(loss.weight), 0, delta);
  }

 private:
  Index index_;
  bool mixed_;
  mutable Buffer<Real> gradient_;  // only training uses them
  mutable Buffer<std::int64_t> rows_;
};

/// Starts the backward pass from the targets, or with no data from the unit vector of a direction.
class GradientNode final : public Node {
 public:
  GradientNode(Index index, const Layout& layout) : Node(layout), index_(index) {
    needs.inputs = false;
    has_tangent = true;
    work_per_row = 0;
  }

  void forward(const Work& /*work*/) const override {}

  void backward(const Work& work) const override {
    if (work.batch.losses != nullptr)
      work.for_each_slice(
          [&](const SliceWork& slice) { slice_total(work.batch, slice.index, index_) = 0; });
    const Block delta = work.input_delta();
    if (delta.data == nullptr) return;
    if (work.batch.data != nullptr)
      return read_rows(work.batch.data->targets[index_].values, work, input(), 0, delta);
    fill_with_unit_vector(delta, work.direction);
  }

  /// The output's tangent is one column of each row's Jacobian.
  void tangent(const Work& work) const override {
    const ConstBlock from = work.incoming_tangent();
    const Index step = work.batch.directions;
    Real* to = std::get<std::span<Real>>(work.batch.outputs[0]).data() +
               work.position * from.columns * step + work.direction;
    for (Index row = 0; row < from.rows; ++row) {
      BRISKNET_UNROLL
      for (Index column = 0; column < from.columns; ++column, to += step)
        *to = from.row(row)[column];
    }
  }

 private:
  Index index_;
};

/// An output with a free length needs a target at each of its steps.
void check_steps(const Architecture& architecture, const Dataset& data, ValueId value,
                 const Input& targets) {
  const Index lengths = architecture.length_classes[value];
  require(lengths == absent ? std::holds_alternative<Matrix>(targets)
                            : std::holds_alternative<Sequences>(targets),
          "targets must be sequences for an output with a free length, and otherwise a matrix");
  if (lengths == absent) return;
  const Selection rows = rows_of(data);
  const std::vector<Index> starts = architecture.lengths.starts(data.inputs, rows, lengths);
  for (Index i = 0; i < rows.count; ++i) {
    const Index given = std::get<Sequences>(targets).length(rows[i]);
    if (given == starts[i + 1] - starts[i]) continue;
    throw std::invalid_argument(std::string("row ").append(std::to_string(rows[i])) + " has " +
                                std::to_string(given) + " targets, but its output has " +
                                std::to_string(starts[i + 1] - starts[i]) +
                                " steps. Give a target for each step.");
  }
}

}  // namespace

Tap loss_tap(const Architecture& architecture, std::span<const Loss> losses, Index index) {
  const ValueId value = value_of(architecture, losses, index);
  return {value, is_custom(losses[index]) || is_given(losses[index]) ||
                     function_of(architecture, losses[index], value).absorbs.empty()};
}

NodePointer make_loss(const Architecture& architecture, std::span<const Loss> losses, Index index,
                      const Layout& given, bool has_backward) {
  const Loss& loss = losses[index];
  const ValueId value = value_of(architecture, losses, index);
  const bool mixed = follows_mixup(architecture, value);
  if (is_custom(loss)) return std::make_unique<CustomLossNode>(index, given.with_one_line(), mixed);
  if (is_given(loss)) return std::make_unique<GradientNode>(index, given.with_one_line());
  return std::make_unique<LossNode>(
      function_of(architecture, loss, value), loss, index,
      acts_on_last_axis(loss) ? given.with_channel_columns() : given.with_one_line(), has_backward,
      mixed);
}

void check_targets(const Architecture& architecture, const Objective& objective,
                   const Dataset& data) {
  const Index rows = row_count(data.inputs[0]);
  require(objective.l2 >= 0 && std::isfinite(objective.l2), "l2 must be finite and at least 0");
  require(!objective.losses.empty() && data.targets.size() == objective.losses.size(),
          "there must be a loss, and a target for each");
  require(data.size() > 0, "the data has no rows");

  for (Index i = 0; i < std::ssize(objective.losses); ++i) {
    const Loss& loss = objective.losses[i];
    require(loss.weight >= 0 && std::isfinite(loss.weight),
            "a loss's weight must be finite and at least 0");
    require(!is_custom(loss) || loss.custom, "the loss 'custom' needs a function");
    if (is_custom(loss)) continue;
    const ValueId value = value_of(architecture, objective.losses, i);
    const ImageShape output = as_image(architecture.shape(value));
    const Index classes = acts_on_last_axis(loss) ? output.pixels() : 1;
    const Target& target = data.targets[i];
    require(target.weights.empty() || std::ssize(target.weights) == rows,
            "there must be one weight per row");
    require(row_count(target.values) == rows,
            "inputs and targets must have the same number of rows");
    require(column_count(target.values) == (target.class_indices ? classes : output.size()),
            "targets must be one class index for each softmax, or one value per output");
    check_steps(architecture, data, value, target.values);
    if (!target.term_weights) continue;
    const Input& weights = *target.term_weights;
    const Index columns = column_count(weights);
    require(!objective.per_weight, "a loss that is divided by its weights takes one weight a row");
    require(row_count(weights) == rows &&
                (columns == classes || (columns == output.size() && !acts_on_last_axis(loss))),
            "there must be one weight for each softmax, or one per output");
    check_steps(architecture, data, value, weights);
  }
}

double loss_divisor(const Objective& objective, const Dataset& data, Selection rows) {
  const std::span<const double> weights = data.targets[0].weights;
  if (!objective.per_weight || weights.empty()) return static_cast<double>(rows.count);
  double total = 0;
  for (Index i = 0; i < rows.count; ++i) total += weights[rows[i]];
  return total > 0 ? total : INFINITY;  // rows without weight add nothing, not even a penalty
}

double total_loss(const Batch& batch, Index index) {
  double total = 0;
  for (Index slice = 0; slice < batch.slices(); ++slice) total += slice_total(batch, slice, index);
  return total;
}

}  // namespace brisknet::BRISKNET_VARIANT
