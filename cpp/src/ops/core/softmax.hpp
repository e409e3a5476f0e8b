#pragma once

#include "ops/core/node.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// The one activation that is not element-wise, and so is never fused. It acts on the last axis.
class SoftmaxNode final : public Node {
 public:
  explicit SoftmaxNode(const Layout& given) : Node(given.with_channel_columns()) {
    needs = {.inputs = false, .output = true};
    has_tangent = true;
    scratch_size = lanes * output.width();
    work_per_row = 24 * output.example_size();
  }

  void forward(const Work& work) const override {
    softmax_forward(work.input(), work.output(), work.scratch.values);
  }
  void backward(const Work& work) const override {
    softmax_backward(work.output(), work.delta(), work.input_delta());
  }
};

}  // namespace brisknet::BRISKNET_VARIANT
