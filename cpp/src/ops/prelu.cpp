// z = input where it is above zero, and slope * input elsewhere, with a slope for each channel.
#include <algorithm>

#include "base/summation.hpp"
#include "ops/core/schema.hpp"
#include "simd/vec.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

class PReluNode final : public Node {
 public:
  explicit PReluNode(const Site& site) : Node(site, site.given().with_channel_columns()) {
    has_tangent = true;
  }

  void forward(const Work& work) const override { leak(work, work.input(), work.output()); }

  void backward(const Work& work) const override {
    if (learns) work.for_each_slice([&](const SliceWork& slice) { add_gradient(slice); });
    if (work.input_delta().data != nullptr) leak(work, work.delta(), work.input_delta());
  }

 private:
  /// Multiplies `from` by the slope wherever the node's input is not above zero.
  void leak(const Work& work, ConstBlock from, Block to) const {
    const Real* const slopes = work.weights(parameters[0]).data;
    for_each_vector(to, [=, x = work.input()](Index r, Index c) {
      const Vec value = load(from.row(r) + c);
      store(to.row(r) + c, select(load(x.row(r) + c) > 0, value, value * load(slopes + c)));
    });
  }

  void add_gradient(const SliceWork& slice) const {
    const ConstBlock x = slice.input();
    const ConstBlock delta = slice.delta();
    const Block sums = slice.gradient(parameters[0]);
    if (!slice.accumulates()) fill(sums, 0);
    for (Index first = 0; first < x.rows; first += summation::rows_per_column_sum) {
      const Index end = std::min(first + summation::rows_per_column_sum, x.rows);
      for (Index c = 0; c < x.columns; c += lanes) {
        Vec total = 0;
        for (Index r = first; r < end; ++r)
          total = fma(load(delta.row(r) + c), min(load(x.row(r) + c), 0), total);
        store(sums.data + c, load(sums.data + c) + total);
      }
    }
  }
};

Inferred infer_prelu(Arguments& arguments, Shapes inputs) {
  const auto slope = static_cast<Real>(arguments.real("slope"));
  return {inputs[0], {{"slope", {inputs[0].back()}, Parameter::gain, slope}}};
}

}  // namespace

Schemas prelu_schemas() {
  return {any_length({"prelu", {{"slope", 0.25}}, infer_prelu, make<PReluNode>})};
}

}  // namespace brisknet::BRISKNET_VARIANT
