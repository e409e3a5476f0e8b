// z = (input - mean) / sqrt(variance + epsilon) * gain + bias
#include "kernels/normalization.hpp"

#include <cmath>
#include <optional>

#include "ops/core/fusion.hpp"
#include "ops/core/schema.hpp"
#include "platform/buffer.hpp"
#include "simd/vec.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

class NormalizationNode : public Node {
 protected:
  enum : std::uint8_t { gain, bias, running_mean, running_variance };

  explicit NormalizationNode(const Site& site)
      : Node(site, site.given().with_channel_columns()), epsilon_(site.arguments.real("epsilon")) {
    work_per_row *= 3;
    has_tangent = true;
  }

  [[nodiscard]] Real* row(const Work& work, Index parameter) const {
    return parameters[parameter].in(work.batch.weights).data;
  }
  [[nodiscard]] GainGradients gradients(const SliceWork& slice) const {
    return {slice.gradient(parameters[gain]).data, slice.gradient(parameters[bias]).data,
            slice.accumulates()};
  }

  double epsilon_;
};

/// Takes the mean and variance of each channel over the batch, or outside training from the
/// running statistics.
class BatchNormNode final : public NormalizationNode, public ChannelAffine, public Finishing {
 public:
  explicit BatchNormNode(const Site& site)
      : NormalizationNode(site),
        momentum_(site.arguments.real("momentum")),
        uses_batch_(site.training && !site.frozen),
        pitch_(round_up(output.width(), per_cache_line)),
        moments_(uses_batch_ ? 2 * pitch_ * site.slices : 0),
        strips_(
            std::max<Index>(1, pitch_ * site.slices / tuning::least_values_to_merge_per_strip)) {
    reserve_constants(coefficient_count * pitch_);
    needs.overwrites_input = true;
  }

  [[nodiscard]] Tasks tasks() const override {
    using Self = BatchNormNode;
    Tasks tasks{.forward = {task<&Self::forward>(this, work_per_row)},
                .backward = {task<&Self::backward>(this, work_per_row)}};
    if (!uses_batch_) {
      tasks.prepare = {task<&Self::use_running_statistics>(this)};
      return tasks;
    }
    tasks.forward.insert(tasks.forward.begin(),
                         {task<&Self::measure_slices>(this, work_per_row),
                          task<&Self::merge_slices>(this, 0, Task::batch, strips_)});
    tasks.backward.insert(tasks.backward.begin(),
                          {task<&Self::add_gradients>(this, work_per_row),
                           task<&Self::merge_gradients>(this, 0, Task::batch, strips_)});
    tasks.commit = {task<&Self::update_running_statistics>(this)};
    return tasks;
  }

  void forward(const Work& work) const override {
    // After a residual sum, the ReLU's derivative must reach both terms, so it is applied outside.
    const bool rectifies = has_residual() && has_relu();
    ColumnMap own = map(work);
    if (rectifies) own.clamp.low = 0;
    batch_norm_forward(work.input(), own, has_residual() ? work.input(1) : Block{}, work.output());
    if (!rectifies) activate(work);
  }

  void backward(const Work& work) const override {
    if (learns && !uses_batch_) add_gradients(work);
    if (work.input_delta().data == nullptr) return;
    batch_norm_backward(work.input(), work.delta(), map(work), coefficients(work, offset),
                        coefficients(work, tilt), work.input_delta());
  }

  bool take_activation(const Activation& function) override {
    if (has_residual() || clamp_) return false;
    if (function.name == "relu") clamp_ = Clamp{0};
    if (function.name == "relu6") clamp_ = Clamp{0, 6};
    return clamp_.has_value();
  }

  bool take_residual() override {
    if (has_residual() || clamp_) return false;
    inputs.push_back(output);
    needs.passes_delta = 0b10;
    return true;
  }

  void fold(const Real* weights, Block matrix, bool transposed, Real* biases) const override {
    const auto at = [&](Index parameter, Index c) {
      return parameters[parameter].in(weights).data[c];
    };
    for (Index c = 0; c < output.width(); ++c) {
      const auto factor = static_cast<Real>(inverse_root(at(running_variance, c)) * at(gain, c));
      biases[c] = static_cast<Real>(static_cast<double>(biases[c] - at(running_mean, c)) * factor +
                                    at(bias, c));
      const Index count = transposed ? matrix.columns : matrix.rows;
      for (Index i = 0; i < count; ++i)
        (transposed ? matrix.row(c)[i] : matrix.row(i)[c]) *= factor;
    }
  }

 private:
  /// Each has a value for each channel. The last two serve the backward pass.
  enum Coefficient : std::uint8_t {
    mean,
    inverse_deviation,
    scale,
    offset,
    tilt,
    coefficient_count
  };

  struct Statistics {
    double mean;
    double variance;
  };

  [[nodiscard]] Real* coefficients(const Work& work, Coefficient kind) const {
    return work.constants() + kind * pitch_;
  }
  [[nodiscard]] bool has_residual() const { return inputs.size() > 1; }
  [[nodiscard]] ColumnMap map(const Work& work) const {
    return {coefficients(work, mean), coefficients(work, scale), row(work, bias),
            clamp_.value_or(Clamp{})};
  }
  [[nodiscard]] Moments moments(Index slice, Index channel = 0) const {
    double* const first = moments_.data() + 2 * pitch_ * slice + channel;
    return {first, first + pitch_};
  }
  [[nodiscard]] double inverse_root(double variance) const {
    return 1 / std::sqrt(variance + epsilon_);
  }
  [[nodiscard]] static Index values_per_channel(const Work& batch) { return batch.input().rows; }

  void normalize_with(const Work& work, Index c, Statistics statistics) const {
    const double inverse = inverse_root(statistics.variance);
    coefficients(work, mean)[c] = static_cast<Real>(statistics.mean);
    coefficients(work, inverse_deviation)[c] = static_cast<Real>(inverse);
    coefficients(work, scale)[c] = static_cast<Real>(inverse * row(work, gain)[c]);
  }

  void use_running_statistics(const Work& work) const {
    for (Index c = 0; work.part.index == 0 && c < output.width(); ++c) {
      normalize_with(work, c, {row(work, running_mean)[c], row(work, running_variance)[c]});
    }
  }

  /// The batch's share in a channel's running statistics. The starting values 0 and 1 were not
  /// measured, so the first batch replaces them.
  [[nodiscard]] double share(const Work& batch, Index c) const {
    const bool unmeasured =
        row(batch, running_mean)[c] == 0 && row(batch, running_variance)[c] == 1;
    return unmeasured && momentum_ > 0 ? 1 : momentum_;
  }

  /// A channel's running statistics with this batch taken in.
  [[nodiscard]] Statistics blended(const Work& batch, Index c) const {
    const Index count = values_per_channel(batch);
    const double taken = share(batch, c);
    const double old_mean = row(batch, running_mean)[c];
    const double new_mean = moments(0).mean[c];
    // One value has no variance of its own, so its distance from the running mean stands in.
    const double variance = count > 1 ? moments(0).squares[c] / static_cast<double>(count - 1)
                                      : (1 - taken) * (new_mean - old_mean) * (new_mean - old_mean);
    return {(1 - taken) * old_mean + taken * new_mean,
            (1 - taken) * row(batch, running_variance)[c] + taken * variance};
  }

  void measure_slices(const Work& work) const {
    work.for_each_slice([&](const SliceWork& slice) {
      const Index earlier_lines = -slice.lines(output, -slice.earlier_rows).first;
      accumulate_moments(slice.input(), moments(slice.index), earlier_lines);
    });
  }

  void merge_slices(const Work& batch) const {
    const Range own = batch.columns(output.width());
    Index count = 0;
    batch.for_each_slice([&](const SliceWork& slice) {
      if (count > 0) {
        merge_moments(moments(0, own.first), count, moments(slice.index, own.first),
                      slice.input().rows, own.count);
      }
      count += slice.input().rows;
    });
    const Moments total = moments(0);
    for (Index c = own.first; c < own.first + own.count; ++c) {
      const Statistics measured{total.mean[c], total.squares[c] / static_cast<double>(count)};
      normalize_with(batch, c, count > 1 ? measured : blended(batch, c));
    }
  }

  void update_running_statistics(const Work& batch) const {
    for (Index c = 0; c < output.width(); ++c) {
      const Statistics statistics = blended(batch, c);
      row(batch, running_mean)[c] = static_cast<Real>(statistics.mean);
      row(batch, running_variance)[c] = static_cast<Real>(statistics.variance);
    }
  }

  void add_gradients(const Work& work) const {
    work.for_each_slice([&](const SliceWork& slice) {
      batch_norm_gradients(slice.input(), slice.delta(), map(work),
                           coefficients(work, inverse_deviation), gradients(slice));
    });
  }

  /// Every value moves the mean and the variance by its share in them. What that adds to its delta
  /// follows from the gradients of the bias and the gain.
  void merge_gradients(const Work& batch) const {
    const Index count = values_per_channel(batch);
    const auto [first, channels] = batch.columns(output.width());
    for (const auto& [parameter, kind] : {std::pair{bias, offset}, std::pair{gain, tilt}}) {
      const ParameterUse& use = parameters[parameter];
      sum_blocks(use.at(batch.batch.partials + use.partial_offset).middle_columns(first, channels),
                 batch.batch.slices(), batch.batch.partials_per_slice,
                 use.at(coefficients(batch, kind)).middle_columns(first, channels));
    }
    for (Index c = first; c < first + channels; ++c) {
      const Real each =
          count > 1 ? 1 / static_cast<Real>(count) : static_cast<Real>(share(batch, c));
      coefficients(batch, offset)[c] *= each;
      coefficients(batch, tilt)[c] *= each * coefficients(batch, inverse_deviation)[c];
    }
  }

  double momentum_;
  bool uses_batch_;
  Index pitch_;
  Buffer<double> moments_;      // of each slice, in training
  Index strips_;                // of the merges
  std::optional<Clamp> clamp_;  // an activation that it has taken over
};

/// Takes the mean and variance of each line.
class LayerNormNode final : public NormalizationNode {
 public:
  explicit LayerNormNode(const Site& site) : NormalizationNode(site) {
    saved = {output.with_channels(2)};
    scratch_size = padded(output.width());
  }

  void forward(const Work& work) const override {
    layer_norm_forward(work.input(), row(work, gain), row(work, bias), static_cast<Real>(epsilon_),
                       work.output(), work.saved());
  }

  void backward(const Work& work) const override {
    if (learns) {
      work.for_each_slice([&](const SliceWork& slice) {
        layer_norm_gradients(slice.input(), slice.delta(), slice.saved(), gradients(slice));
      });
    }
    if (work.input_delta().data == nullptr) return;
    layer_norm_backward(work.input(), work.delta(), work.saved(), row(work, gain),
                        work.input_delta());
  }

  /// Without the gain, the derivative is symmetric.
  void tangent(const Work& work) const override {
    const Block ones{work.scratch.values, 1, output.width(), 0};
    const Block to = work.outgoing_tangent();
    fill(ones, 1);
    layer_norm_backward(work.input(), work.incoming_tangent(), work.saved(), ones.data, to);
    scale_columns(to, row(work, gain), to);
  }
};

Inferred infer_layer_norm(Arguments& arguments, Shapes inputs) {
  require(arguments.real("epsilon") > 0, "a normalisation's epsilon must be above 0");
  const Shape channels{inputs[0].back()};
  return {inputs[0], {{"gain", channels, Parameter::gain, 1}, {"bias", channels, Parameter::bias}}};
}

Inferred infer_batch_norm(Arguments& arguments, Shapes inputs) {
  const double momentum = arguments.real("momentum");
  require(momentum >= 0 && momentum <= 1, "batch norm's momentum must be from 0 to 1");
  Inferred inferred = infer_layer_norm(arguments, inputs);
  inferred.parameters.push_back({"mean", {inputs[0].back()}, Parameter::statistic, 0});
  inferred.parameters.push_back({"variance", {inputs[0].back()}, Parameter::statistic, 1});
  return inferred;
}

}  // namespace

Schemas normalization_schemas() {
  return {any_length({"batch_norm",
                      {{"momentum", 0.1}, {"epsilon", 1e-5}},
                      infer_batch_norm,
                      make<BatchNormNode>}),
          any_length({"layer_norm", {{"epsilon", 1e-5}}, infer_layer_norm, make<LayerNormNode>})};
}

}  // namespace brisknet::BRISKNET_VARIANT
