// Nodes that only move values: Flatten, and the changes of layout between other nodes.
#include "layers/node.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

class CopyNode final : public Node {
 public:
  CopyNode(const Layout& from, const Layout& to) : Node({.given = from}, from) { output = to; }

  Block forward(const Work& work) const override {
    transfer(work.input, work.output, work.rows);
    return work.output;
  }

  void backward(const Work& work) override { transfer(work.delta, work.input_delta, work.rows); }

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

}  // namespace

NodePointer make_copy(const Layout& from, const Layout& to) {
  return std::make_unique<CopyNode>(from, to);
}

NodePointer make_node(const Flatten& /*flatten*/, const Site& site) {
  if (site.given.shape.pixels() == 1) return nullptr;
  return make_copy(site.given, {Shape{1, 1, site.given.shape.size()}});
}

NodePointer make_node(const Identity& /*identity*/, const Site& /*site*/) { return nullptr; }

}  // namespace brisknet::BRISKNET_VARIANT
