#include "kernels/normalization.hpp"

#include <cmath>

#include "kernels/buffer.hpp"
#include "layers/node.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

/// z = (input - mean) / deviation * gain + bias
class NormalizationNode : public Node {
 protected:
  enum : std::uint8_t { gain, bias, running_mean, running_variance };

  NormalizationNode(const Site& site, double epsilon)
      : Node(site, site.given.with_channel_columns()), epsilon_(epsilon) {
    require(epsilon > 0 && std::isfinite(epsilon), "a normalisation's epsilon must be above 0");
    parameters = {{Parameter::gain, 1, input.width(), 1}, {Parameter::bias, 1, input.width()}};
    work_per_row *= 3;
  }

  [[nodiscard]] GainGradients gradients(const Work& work, const Segment& segment) const {
    return {work.partial(parameters[gain], segment.slice).data,
            work.partial(parameters[bias], segment.slice).data, segment.accumulate()};
  }

  double epsilon_;
};

class BatchNormNode final : public NormalizationNode {
 public:
  BatchNormNode(const BatchNorm& norm, const Site& site)
      : NormalizationNode(site, norm.epsilon),
        momentum_(norm.momentum),
        pitch_(round_up(input.width(), per_cache_line)),
        columns_(column_kinds * pitch_),
        moments_(2 * pitch_ * site.slices) {
    require(momentum_ >= 0 && momentum_ <= 1, "batch norm's momentum must be from 0 to 1");
    parameters.push_back({Parameter::statistic, 1, input.width(), 0});
    parameters.push_back({Parameter::statistic, 1, input.width(), 1});
    spans_batch = site.training && !site.frozen;
    derives = !spans_batch;
  }

  void derive(Real* weights, Share share) override {
    if (share.index > 0) return;
    for (Index c = 0; c < input.width(); ++c) {
      set_statistics(c, row_of(running_mean, weights)[c], row_of(running_variance, weights)[c],
                     weights);
    }
  }

  void survey_input(const Work& work) override {
    work.for_each_segment([&](const Segment& segment) {
      accumulate_moments(segment.lines_of(work.input, input), moments(segment.slice),
                         segment.earlier_rows * input.lines());
    });
  }

  void sum_input_surveys(const Step& step) override {
    const Index count = step.rows.count * input.lines();
    if (count == 1) return derive(step.weights, {});  // one value has no variance

    const Moments total = moments(0);
    const Index per_slice = step.slice_rows * input.lines();
    for (Index slice = 1; slice < step.slices(); ++slice) {
      merge_moments(total, slice * per_slice, moments(slice),
                    std::min(per_slice, count - slice * per_slice), input.width());
    }
    const auto follow = [this](Real& running, double value) {
      running = static_cast<Real>((1 - momentum_) * running + momentum_ * value);
    };
    for (Index c = 0; c < input.width(); ++c) {
      set_statistics(c, total.mean[c], total.squares[c] / static_cast<double>(count), step.weights);
      if (!step.learning) continue;
      follow(row_of(running_mean, step.weights)[c], total.mean[c]);
      follow(row_of(running_variance, step.weights)[c],
             total.squares[c] / static_cast<double>(count - 1));
    }
  }

  Block forward(const Work& work) const override {
    affine(work.input, column(mean), column(scale), row_of(bias, work.step.weights), work.output);
    return work.output;
  }

  void survey_delta(const Work& work) override {
    work.for_each_segment([&](const Segment& segment) {
      batch_norm_gradients(segment.lines_of(work.input, input),
                           segment.lines_of(work.delta, output), column(mean),
                           column(inverse_deviation), gradients(work, segment));
    });
  }

  /// Every row moves the batch's mean and variance, by amounts that follow from the gradients of
  /// the bias and the gain.
  void sum_delta_surveys(const Step& step) override {
    const Index count = step.rows.count * input.lines();
    for (const auto& [parameter, kind] : {std::pair{bias, offset}, std::pair{gain, tilt}}) {
      const Block sums = parameters[parameter].at(column(kind));
      sum_blocks(parameters[parameter].at(step.partials + parameters[parameter].partial_offset),
                 step.slices(), step.partials_per_slice, sums);
      rescale(sums, count == 1 ? 0 : 1 / static_cast<Real>(count), 0, sums);
    }
    for (Index c = 0; c < input.width(); ++c) column(tilt)[c] *= column(inverse_deviation)[c];
  }

  void backward(const Work& work) override {
    if (learns && !spans_batch) survey_delta(work);
    if (work.input_delta.data == nullptr) return;
    batch_norm_backward(work.input, work.delta, column(mean), column(offset), column(tilt),
                        column(scale), work.input_delta);
  }

  [[nodiscard]] bool folds() const override { return true; }

  void fold_into(const Node& earlier, Real* weights) override {
    derive(weights, {});
    const Parameter& matrix = earlier.parameters[0];
    const Block values = matrix.in(weights);
    for (Index r = 0; r < values.rows; ++r) {
      for (Index c = 0; c < values.columns; ++c) {
        values.row(r)[c] *= column(scale)[matrix.transposed ? r : c];
      }
    }
    const Block biases = earlier.parameters[1].in(weights);
    affine(biases, column(mean), column(scale), row_of(bias, weights), biases);
  }

 private:
  enum Column : std::uint8_t { mean, inverse_deviation, scale, offset, tilt, column_kinds };

  [[nodiscard]] Real* column(Column kind) const { return columns_.data() + kind * pitch_; }
  [[nodiscard]] Moments moments(Index slice) const {
    double* const first = moments_.data() + 2 * pitch_ * slice;
    return {first, first + pitch_};
  }

  void set_statistics(Index c, double centre, double variance, Real* weights) {
    const double inverse = 1 / std::sqrt(variance + epsilon_);
    column(mean)[c] = static_cast<Real>(centre);
    column(inverse_deviation)[c] = static_cast<Real>(inverse);
    column(scale)[c] = static_cast<Real>(inverse * row_of(gain, weights)[c]);
  }

  double momentum_;
  Index pitch_;
  Buffer<Real> columns_;    // the coefficients of this step
  Buffer<double> moments_;  // per slice
};

class LayerNormNode final : public NormalizationNode {
 public:
  LayerNormNode(const LayerNorm& norm, const Site& site) : NormalizationNode(site, norm.epsilon) {
    memo_size = 2 * input.lines();
    scratch_size = 2 * unsaved_lines;
  }

  Block forward(const Work& work) const override {
    const Index run = work.memo == nullptr ? unsaved_lines : work.input.rows;
    for (Index first = 0; first < work.input.rows; first += run) {
      const Index count = std::min(run, work.input.rows - first);
      layer_norm_forward(work.input.middle_rows(first, count), row_of(gain, work.step.weights),
                         row_of(bias, work.step.weights), static_cast<Real>(epsilon_),
                         work.output.middle_rows(first, count),
                         work.memo == nullptr ? work.scratch : work.memo);
    }
    return work.output;
  }

  void backward(const Work& work) override {
    if (learns) {
      work.for_each_segment([&](const Segment& segment) {
        layer_norm_gradients(segment.lines_of(work.input, input),
                             segment.lines_of(work.delta, output),
                             work.memo + segment.first * memo_size, gradients(work, segment));
      });
    }
    if (work.input_delta.data == nullptr) return;
    layer_norm_backward(work.input, work.delta, work.memo, row_of(gain, work.step.weights),
                        work.input_delta);
  }

 private:
  static constexpr Index unsaved_lines = 64;  // at a time, when no backward pass follows
};

}  // namespace

NodePointer make_node(const BatchNorm& norm, const Site& site) {
  return std::make_unique<BatchNormNode>(norm, site);
}

NodePointer make_node(const LayerNorm& norm, const Site& site) {
  return std::make_unique<LayerNormNode>(norm, site);
}

}  // namespace brisknet::BRISKNET_VARIANT
