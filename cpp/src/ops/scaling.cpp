// Changes of scale that do not learn.
#include <cmath>

#include "ops/core/schema.hpp"
#include "simd/vec.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

class RescaleNode final : public Node {
 public:
  explicit RescaleNode(const Site& site)
      : Node(site.given()),
        scale_(static_cast<Real>(site.arguments.real("scale"))),
        offset_(static_cast<Real>(site.arguments.real("offset"))) {
    needs.inputs = false;
    has_tangent = true;
  }

  void forward(const Work& work) const override {
    rescale(work.input(), scale_, offset_, work.output());
  }
  void backward(const Work& work) const override {
    rescale(work.delta(), scale_, 0, work.input_delta());
  }

 private:
  Real scale_;
  Real offset_;
};

/// z = (input - mean) / deviation, per channel.
class StandardizeNode final : public Node {
 public:
  explicit StandardizeNode(const Site& site)
      : Node(site, site.given().with_channel_columns()), source_(site.inputs[0].source) {
    needs.inputs = false;
    has_tangent = true;
  }

  void forward(const Work& work) const override {
    const ConstBlock mean = work.weights(parameters[0]);
    const Real* const deviation = work.weights(parameters[1]).data;
    for_each_vector(work.input(), [=, x = work.input(), z = work.output()](Index r, Index c) {
      const Vec centred = load(x.row(r) + c) - load(mean.row(0) + c) - load(mean.row(1) + c);
      store(z.row(r) + c, centred / load(deviation + c));
    });
    if (source_ != absent) recentre(work, mean, deviation);
  }

  void backward(const Work& work) const override {
    const Real* const deviation = work.weights(parameters[1]).data;
    for_each_vector(work.delta(),
                    [=, delta = work.delta(), to = work.input_delta()](Index r, Index c) {
                      store(to.row(r) + c, load(delta.row(r) + c) / load(deviation + c));
                    });
  }

 private:
  /// Values far from zero, such as times, lose their differences when they are rounded to Real. So
  /// such channels are read again from the caller's data, and centred first.
  void recentre(const Work& work, ConstBlock mean, const Real* deviation) const {
    constexpr Real far = 256;  // deviations; nearer to zero, rounding costs under 2e-5 of one
    const Input& data = work.batch.inputs[source_];
    const auto* const sequences = std::get_if<Sequences>(&data);
    const Matrix& matrix = sequences != nullptr ? sequences->steps : std::get<Matrix>(data);
    const bool is_float = matrix.element.kind == Element::Kind::floating;
    if (sizeof(Real) == 8 || matrix.element.bytes < (is_float ? 8 : 4)) return;
    const Block z = work.output();
    for (Index c = 0; c < z.columns; ++c) {
      if (std::abs(mean.data[c]) <= far * deviation[c]) continue;
      const double centre = static_cast<double>(mean.row(0)[c]) + mean.row(1)[c];
      for (Index row = 0; sequences != nullptr && row < work.rows; ++row) {
        const auto [first, count] = work.lines(output, row);
        gather_centred((*sequences)[work.selection()[row]], {nullptr, 0, count}, c, centre,
                       z.row(first) + c, z.stride);
      }
      for (Index line = 0; sequences == nullptr && line < output.lines(); ++line) {
        gather_centred(matrix, work.selection(), line * z.columns + c, centre, z.row(line) + c,
                       output.example_size());
      }
      for (Index r = 0; r < z.rows; ++r) z.row(r)[c] /= deviation[c];
    }
  }

  Index source_;
};

/// z = input * deviation + mean, per value: outputs go back to the units of their targets.
class TargetScaleNode final : public Node {
 public:
  explicit TargetScaleNode(const Site& site) : Node(site, site.given().with_one_line()) {
    needs.inputs = false;
    has_tangent = true;
  }

  void forward(const Work& work) const override {
    const Real* const mean = work.weights(parameters[0]).data;
    const Real* const deviation = work.weights(parameters[1]).data;
    for_each_vector(work.input(), [=, x = work.input(), z = work.output()](Index r, Index c) {
      store(z.row(r) + c, load(x.row(r) + c) * load(deviation + c) + load(mean + c));
    });
  }

  void backward(const Work& work) const override {
    scale_columns(work.delta(), work.weights(parameters[1]).data, work.input_delta());
  }
};

std::vector<Parameter> mean_and_deviation(Index count, bool precise_mean) {
  return {{.name = "mean", .shape = {count}, .role = Parameter::statistic, .precise = precise_mean},
          {"deviation", {count}, Parameter::statistic, 1}};
}

Inferred infer_standardize(Arguments& /*arguments*/, Shapes inputs) {
  return {inputs[0], mean_and_deviation(inputs[0].back(), true)};
}

Inferred infer_target_scale(Arguments& /*arguments*/, Shapes inputs) {
  return {inputs[0], mean_and_deviation(as_image(inputs[0]).size(), false)};
}

}  // namespace

Schemas scaling_schemas() {
  return {
      any_length({"rescale", {{"scale"}, {"offset", 0.0}}, same_shape, make<RescaleNode>}),
      any_length({"standardize", {}, infer_standardize, make<StandardizeNode>}),
      any_length({"target_scale", {}, infer_target_scale, make<TargetScaleNode>}),
  };
}

}  // namespace brisknet::BRISKNET_VARIANT
