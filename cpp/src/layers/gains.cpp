// Layers that learn one factor for each feature or channel.
#include "kernels/named.hpp"
#include "layers/node.hpp"
#include "simd/vec.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

class GainNode : public Node {
 protected:
  GainNode(const Site& site, Parameter::Role role) : Node(site, site.given.with_channel_columns()) {
    parameters = {{role, 1, input.width(), 1}};
  }

  /// Adds delta * `slopes`, which is dz/d(factor), to the partial gradients.
  void add_gradients(const Work& work, Block slopes) const {
    work.for_each_segment([&](const Segment& segment) {
      const Block delta = segment.lines_of(work.delta, output);
      const Block terms = segment.lines_of(slopes, input);
      Real* const sums = work.partial(parameters[0], segment.slice).data;
      for (Index c = 0; c < delta.columns; c += lanes) {
        Vec total = segment.accumulate() ? load(sums + c) : 0;
        for (Index r = 0; r < delta.rows; ++r) {
          total = fma(load(delta.row(r) + c), load(terms.row(r) + c), total);
        }
        store(sums + c, total);
      }
    });
  }
};

class ScaleNode final : public GainNode {
 public:
  explicit ScaleNode(const Site& site) : GainNode(site, Parameter::weights) {}

  Block forward(const Work& work) const override {
    multiply(work.input, row_of(0, work.step.weights), work.output);
    return work.output;
  }

  void backward(const Work& work) override {
    if (learns) add_gradients(work, work.input);
    if (work.input_delta.data == nullptr) return;
    multiply(work.delta, row_of(0, work.step.weights), work.input_delta);
  }

 private:
  static void multiply(ConstBlock from, const Real* factors, Block to) {
    for_each_vector(from, [=](Index r, Index c) {
      store(to.row(r) + c, load(from.row(r) + c) * load(factors + c));
    });
  }
};

class BlendNode final : public GainNode {
 public:
  BlendNode(const Blend& blend, const Site& site)
      : GainNode(site, Parameter::gain),
        function_(find_named(activations(), blend.function, "activation")) {
    require(function_.gate == Gate::slopes, "a blend needs a smooth element-wise activation");
    memo_size = 2 * input.example_size();
    work_per_row *= 8;
  }

  Block forward(const Work& work) const override {
    const Real* const shares = row_of(0, work.step.weights);
    const ConstBlock x = work.input;
    const Block z = work.output;
    const Block bends = work.memo == nullptr ? z : memo(work, 0);
    copy(x, z);
    function_.apply(z, work.memo == nullptr ? nullptr : memo(work, 1).data, 0, nullptr);
    for_each_vector(x, [=](Index r, Index c) {
      const Vec bend = load(z.row(r) + c) - load(x.row(r) + c);
      store(bends.row(r) + c, bend);
      store(z.row(r) + c, fma(load(shares + c), bend, load(x.row(r) + c)));
    });
    return z;
  }

  void backward(const Work& work) override {
    if (learns) add_gradients(work, memo(work, 0));
    if (work.input_delta.data == nullptr) return;
    const Real* const shares = row_of(0, work.step.weights);
    const ConstBlock slopes = memo(work, 1);
    for_each_vector(slopes, [=, delta = work.delta, to = work.input_delta](Index r, Index c) {
      const Vec slope = fma(load(shares + c), load(slopes.row(r) + c) - 1, 1);
      store(to.row(r) + c, load(delta.row(r) + c) * slope);
    });
  }

 private:
  /// f(x) - x of every row, then f'(x) of every row.
  [[nodiscard]] Block memo(const Work& work, Index half) const {
    return input.block(work.memo + half * work.rows * input.example_size(), work.rows);
  }

  const Activation& function_;
};

}  // namespace

NodePointer make_node(const Scale& /*scale*/, const Site& site) {
  return std::make_unique<ScaleNode>(site);
}

NodePointer make_node(const Blend& blend, const Site& site) {
  return std::make_unique<BlendNode>(blend, site);
}

}  // namespace brisknet::BRISKNET_VARIANT
