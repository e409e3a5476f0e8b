// Layers that learn one factor for each feature or channel.
#include "base/named.hpp"
#include "ops/core/schema.hpp"
#include "simd/vec.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

/// Adds delta * `slopes`, which is dz/d(factor), to a slice's gradient of the factors.
void add_factor_gradient(const SliceWork& slice, const ParameterUse& factors, ConstBlock slopes) {
  const ConstBlock delta = slice.delta();
  Real* const sums = slice.gradient(factors).data;
  for (Index c = 0; c < delta.columns; c += lanes) {
    Vec total = slice.accumulates() ? load(sums + c) : 0;
    for (Index r = 0; r < delta.rows; ++r)
      total = fma(load(delta.row(r) + c), load(slopes.row(r) + c), total);
    store(sums + c, total);
  }
}

/// z = input * W, per channel.
class ScaleNode final : public Node {
 public:
  explicit ScaleNode(const Site& site) : Node(site, site.given().with_channel_columns()) {
    has_tangent = true;
  }

  void forward(const Work& work) const override {
    scale_columns(work.input(), work.weights(parameters[0]).data, work.output());
  }

  void backward(const Work& work) const override {
    if (learns) {
      work.for_each_slice([&](const SliceWork& slice) {
        add_factor_gradient(slice, parameters[0], slice.input());
      });
    }
    if (work.input_delta().data == nullptr) return;
    scale_columns(work.delta(), work.weights(parameters[0]).data, work.input_delta());
  }
};

Inferred infer_scale(Arguments& /*arguments*/, Shapes inputs) {
  return {inputs[0], {{"W", {inputs[0].back()}, Parameter::weights, 1}}};
}

/// z = input + share * (f(input) - input), per channel.
class BlendNode final : public Node {
 public:
  explicit BlendNode(const Site& site)
      : Node(site, site.given().with_channel_columns()),
        function_(find_named(activations(), site.arguments.text("function"), "activation")) {
    require(function_.derivative == Derivative::slopes,
            "a blend needs a smooth element-wise activation");
    saved = {output, output};
    needs.inputs = false;
    has_tangent = true;
    work_per_row *= 8;
  }

  void forward(const Work& work) const override {
    const Real* const shares = work.weights(parameters[0]).data;
    const ConstBlock x = work.input();
    const Block z = work.output();
    const Block kept = work.saved(differences).data == nullptr ? z : work.saved(differences);
    copy(x, z);
    function_.apply(z, work.saved(slopes).data, 0);
    for_each_vector(x, [=](Index r, Index c) {
      const Vec difference = load(z.row(r) + c) - load(x.row(r) + c);
      store(kept.row(r) + c, difference);
      store(z.row(r) + c, fma(load(shares + c), difference, load(x.row(r) + c)));
    });
  }

  void backward(const Work& work) const override {
    if (learns) {
      work.for_each_slice([&](const SliceWork& slice) {
        add_factor_gradient(slice, parameters[0], slice.saved(differences));
      });
    }
    const Block to = work.input_delta();
    if (to.data == nullptr) return;
    const Real* const shares = work.weights(parameters[0]).data;
    for_each_vector(to, [=, delta = work.delta(), kept = work.saved(slopes)](Index r, Index c) {
      const Vec slope = fma(load(shares + c), load(kept.row(r) + c) - 1, 1);
      store(to.row(r) + c, load(delta.row(r) + c) * slope);
    });
  }

 private:
  enum Saved : std::uint8_t { differences, slopes };  // f(x) - x, and f'(x)

  const Activation& function_;
};

Inferred infer_blend(Arguments& /*arguments*/, Shapes inputs) {
  return {inputs[0], {{"share", {inputs[0].back()}, Parameter::gain, 1}}};
}

}  // namespace

Schemas gains_schemas() {
  return {any_length({"scale", {}, infer_scale, make<ScaleNode>}),
          any_length({"blend", {{"function"}}, infer_blend, make<BlendNode>})};
}

}  // namespace brisknet::BRISKNET_VARIANT
