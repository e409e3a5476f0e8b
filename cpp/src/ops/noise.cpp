// Dropout, of single values or of whole channels.
#include "kernels/noise.hpp"

#include "ops/core/random_node.hpp"
#include "ops/core/schema.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

class DropoutNode final : public RandomNode {
 public:
  explicit DropoutNode(const Site& site) : RandomNode(site), rate_(site.arguments.real("rate")) {
    work_per_row *= 4;
  }

  void forward(const Work& work) const override { apply(work, work.input(), work.output()); }
  void backward(const Work& work) const override { apply(work, work.delta(), work.input_delta()); }

 private:
  void apply(const Work& work, ConstBlock from, Block to) const {
    for (Index r = 0; r < work.rows; ++r) {
      const auto [first, count] = work.lines(output, r);
      drop(from.middle_rows(first, count), key(work, r), rate_, to.middle_rows(first, count));
    }
  }

  double rate_;
};

class ChannelDropoutNode final : public RandomNode {
 public:
  explicit ChannelDropoutNode(const Site& site)
      : RandomNode(site, site.given().with_channel_columns()), rate_(site.arguments.real("rate")) {
    scratch_size = 2 * padded(output.width());
  }

  void forward(const Work& work) const override { apply(work, work.input(), work.output()); }
  void backward(const Work& work) const override { apply(work, work.delta(), work.input_delta()); }

 private:
  void apply(const Work& work, ConstBlock from, Block to) const {
    const Block ones{work.scratch.values, 1, output.width(), padded(output.width())};
    const Block factors = ones.middle_rows(1, 1);
    fill(ones, 1);
    for (Index r = 0; r < work.rows; ++r) {
      drop(ones, key(work, r), rate_, factors);
      const auto [first, count] = work.lines(output, r);
      scale_columns(from.middle_rows(first, count), factors.data, to.middle_rows(first, count));
    }
  }

  double rate_;
};

Inferred infer_dropout(Arguments& arguments, Shapes inputs) {
  const double rate = arguments.real("rate");
  require(rate >= 0 && rate < 1, "a dropout rate must be at least 0 and below 1");
  return {inputs[0]};
}

template <typename Kind>
NodePointer make_dropout(const Site& site) {
  return site.training && site.arguments.real("rate") > 0 ? make<Kind>(site) : nullptr;
}

}  // namespace

Schemas noise_schemas() {
  return {
      any_length({"dropout", {{"rate"}}, infer_dropout, make_dropout<DropoutNode>}),
      any_length({"channel_dropout", {{"rate"}}, infer_dropout, make_dropout<ChannelDropoutNode>})};
}

}  // namespace brisknet::BRISKNET_VARIANT
