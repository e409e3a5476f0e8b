#pragma once

#include "ops/core/node.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// Copies its input into another layout, or the same one. The values keep their order.
class CopyNode final : public Node {
 public:
  CopyNode(const Layout& from, const Layout& to) : Node(from) {
    output = to;
    has_tangent = true;
    const bool same =
        from.lines() == to.lines() && from.stride() == to.stride() && from.width() == to.width();
    needs = {.inputs = false, .passes_delta = static_cast<std::uint8_t>(same ? 1 : 0)};
  }

  void forward(const Work& work) const override {
    transfer(work.input(), work.output(), work.rows);
  }

  void backward(const Work& work) const override {
    if (needs.passes_delta == 0) transfer(work.delta(), work.input_delta(), work.rows);
  }

 private:
  static void transfer(ConstBlock from, Block to, Index examples) {
    if (from.rows == to.rows) return copy(from, to);
    const Index pixels = std::max(from.rows, to.rows) / examples;
    for (Index i = 0; i < examples; ++i) {
      if (from.rows > to.rows) {
        copy_to_packed(from.middle_rows(i * pixels, pixels), to.row(i));
      } else {
        copy_from_packed(from.row(i), to.middle_rows(i * pixels, pixels));
      }
    }
  }
};

}  // namespace brisknet::BRISKNET_VARIANT
