// Dropout and augmentation. The backward pass draws the same numbers again and so stores nothing.
#include "kernels/noise.hpp"

#include <functional>
#include <utility>

#include "layers/node.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

Key row_key(const Work& work, Index layer, Index row) {
  return work.step.noise[layer][work.position + row];
}

class DropoutNode final : public Node {
 public:
  DropoutNode(const Dropout& dropout, const Site& site)
      : Node(site, site.given), rate_(dropout.rate) {
    work_per_row *= 4;
  }

  Block forward(const Work& work) const override {
    apply(work, work.input, work.output);
    return work.output;
  }

  void backward(const Work& work) override { apply(work, work.delta, work.input_delta); }

 private:
  void apply(const Work& work, ConstBlock from, Block to) const {
    const Index lines = input.lines();
    for (Index r = 0; r < work.rows; ++r) {
      drop(from.middle_rows(r * lines, lines), row_key(work, source, r), rate_,
           to.middle_rows(r * lines, lines));
    }
  }

  double rate_;
};

class MotionNode final : public Node {
 public:
  MotionNode(const Site& site, std::function<Motion(Key)> draw)
      : Node(site, site.given), draw_(std::move(draw)) {}

  Block forward(const Work& work) const override {
    for (Index r = 0; r < work.rows; ++r) {
      move_pixels(input.image(work.input.data)[r], draw_(row_key(work, source, r)),
                  output.image(work.output.data)[r]);
    }
    return work.output;
  }

  void backward(const Work& work) override {
    for (Index r = 0; r < work.rows; ++r) {
      move_pixels(output.image(work.delta.data)[r], draw_(row_key(work, source, r)).inverse(),
                  input.image(work.input_delta.data)[r]);
    }
  }

 private:
  std::function<Motion(Key)> draw_;
};

}  // namespace

NodePointer make_node(const Dropout& dropout, const Site& site) {
  require(dropout.rate >= 0 && dropout.rate < 1, "a dropout rate must be at least 0 and below 1");
  if (!site.training || dropout.rate == 0) return nullptr;
  return std::make_unique<DropoutNode>(dropout, site);
}

NodePointer make_node(const RandomFlip& flip, const Site& site) {
  if (!site.training) return nullptr;
  return std::make_unique<MotionNode>(site, [flip, shape = site.given.shape](Key key) {
    const bool across = flip.horizontal && (key.bits & 1) != 0;
    const bool down = flip.vertical && (key.bits & 2) != 0;
    return Motion{down ? -1 : 1, across ? -1 : 1, down ? shape.height - 1 : 0,
                  across ? shape.width - 1 : 0};
  });
}

NodePointer make_node(const RandomShift& shift, const Site& site) {
  const Extent limit = shift.limit;
  require(
      std::min(limit.height, limit.width) >= 0 && std::max(limit.height, limit.width) <= INT32_MAX,
      "a shift must be from 0 to 2^31 - 1 pixels");
  if (!site.training) return nullptr;
  return std::make_unique<MotionNode>(site, [limit](Key key) {
    return Motion{1, 1, limit.height - key[0].below(2 * limit.height + 1),
                  limit.width - key[1].below(2 * limit.width + 1)};
  });
}

}  // namespace brisknet::BRISKNET_VARIANT
