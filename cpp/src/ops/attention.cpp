// Self-attention is three nodes: a dense projection, the mixing of steps, and another projection.
#include "kernels/attention.hpp"

#include "ops/core/dense.hpp"
#include "ops/core/schema.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

class MixingNode final : public Node {
 public:
  MixingNode(const Attention& attention, const Layout& projected, bool has_backward)
      : Node(projected.with_channel_columns()), attention_(attention) {
    const Index steps = input().lines();
    constexpr Index softmax_work = 24;  // for each pair of steps in each head
    output = input().with_channels(attention.channels);
    scratch_size = attention.scratch_size(steps, has_backward);
    work_per_row = std::min<Index>(steps * steps, INT32_MAX) *
                   (2 * attention.channels + softmax_work * attention.heads);
  }

  void forward(const Work& work) const override {
    for (Index row = 0; row < work.rows; ++row) {
      const Work one = work.middle_rows(row, 1);
      attention_.forward(one.input(), one.output(), work.scratch);
    }
  }

  void backward(const Work& work) const override {
    for (Index row = 0; row < work.rows; ++row) {
      const Work one = work.middle_rows(row, 1);
      attention_.backward(one.input(), one.delta(), one.input_delta(), work.scratch);
    }
  }

 private:
  Attention attention_;
};

Inferred infer_attention(Arguments& arguments, Shapes inputs) {
  require_sequence(inputs[0]);
  const Index channels = inputs[0][1];
  const Index heads = arguments.integer("heads");
  if (channels % heads != 0) {
    throw ShapeError(std::string("its ").append(std::to_string(heads)) +
                     " heads do not divide the " + std::to_string(channels) +
                     " channels. Use another number of heads, or a Dense layer before it.");
  }
  Inferred inferred{inputs[0]};
  for (const auto& [suffix, width] :
       {std::pair{"_in", 3 * channels}, std::pair{"_out", channels}}) {
    for (Parameter& parameter : linear_parameters({.name = "W",
                                                   .shape = {channels, width},
                                                   .role = Parameter::weights,
                                                   .fan_out = width},
                                                  arguments)) {
      parameter.name += suffix;
      inferred.parameters.push_back(std::move(parameter));
    }
  }
  return inferred;
}

NodePointer make_attention(const Site& site) {
  require(!site.streams, "attention looks at all earlier steps, so it cannot stream");
  const Attention attention{site.output.channels, site.arguments.integer("heads"),
                            site.arguments.flag("causal")};
  const std::size_t half = site.parameters.size() / 2;
  Site projection = site;
  projection.parameters = site.parameters.first(half);
  projection.output.channels *= 3;
  const Site::Operand projected = site.run_first(make<DenseNode>(projection));
  const Site::Operand mixed = site.run_first(
      std::make_unique<MixingNode>(attention, projected.layout, site.batch_rows > 0));
  projection.inputs = {&mixed, 1};
  projection.parameters = site.parameters.subspan(half);
  projection.output = site.output;
  return make<DenseNode>(projection);
}

}  // namespace

Schemas attention_schemas() {
  return {any_length({"self_attention",
                      {{"heads"}, {"causal", false}, {"bias", true}},
                      infer_attention,
                      make_attention})};
}

}  // namespace brisknet::BRISKNET_VARIANT
