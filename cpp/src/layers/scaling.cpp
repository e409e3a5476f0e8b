// Fixed changes of scale.
#include "kernels/normalization.hpp"
#include "layers/node.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

class RescaleNode final : public Node {
 public:
  RescaleNode(const Rescale& spec, const Site& site)
      : Node(site, site.given),
        scale_(static_cast<Real>(spec.scale)),
        offset_(static_cast<Real>(spec.offset)) {}

  Block forward(const Work& work) const override {
    rescale(work.input, scale_, offset_, work.output);
    return work.output;
  }

  void backward(const Work& work) override { rescale(work.delta, scale_, 0, work.input_delta); }

 private:
  Real scale_;
  Real offset_;
};

class StandardizeNode final : public Node {
 public:
  explicit StandardizeNode(const Site& site) : Node(site, site.given.with_channel_columns()) {
    parameters = {{Parameter::statistic, 1, input.width(), 0},
                  {Parameter::statistic, 1, input.width(), 1}};
  }

  Block forward(const Work& work) const override {
    Real* const weights = work.step.weights;
    divide(work.input, row_of(mean, weights), row_of(deviation, weights), work.output);
    return work.output;
  }

  void backward(const Work& work) override {
    divide(work.delta, nullptr, row_of(deviation, work.step.weights), work.input_delta);
  }

 private:
  enum : std::uint8_t { mean, deviation };
};

}  // namespace

NodePointer make_node(const Rescale& rescale, const Site& site) {
  return std::make_unique<RescaleNode>(rescale, site);
}

NodePointer make_node(const Standardize& /*standardize*/, const Site& site) {
  return std::make_unique<StandardizeNode>(site);
}

}  // namespace brisknet::BRISKNET_VARIANT
