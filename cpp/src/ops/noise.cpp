// Dropout and augmentation. The backward pass draws the same numbers again and so saves nothing.
#include "kernels/noise.hpp"

#include <functional>
#include <utility>

#include "ops/core/schema.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

class RandomNode : public Node {
 protected:
  explicit RandomNode(const Site& site) : Node(site.given()), call_(site.call) {
    needs.inputs = false;
  }

  [[nodiscard]] Key key(const Work& work, Index row) const {
    return work.batch.noise[call_][work.position + row];
  }

 private:
  Index call_;
};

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

Inferred infer_dropout(Arguments& arguments, Shapes inputs) {
  const double rate = arguments.real("rate");
  require(rate >= 0 && rate < 1, "a dropout rate must be at least 0 and below 1");
  return {inputs[0]};
}

NodePointer make_dropout(const Site& site) {
  return site.training && site.arguments.real("rate") > 0 ? make<DropoutNode>(site) : nullptr;
}

class MotionNode final : public RandomNode {
 public:
  MotionNode(const Site& site, std::function<Motion(Key)> draw)
      : RandomNode(site), draw_(std::move(draw)) {}

  void forward(const Work& work) const override {
    for (Index r = 0; r < work.rows; ++r) {
      move_pixels(output.image(work.input().data)[r], draw_(key(work, r)),
                  output.image(work.output().data)[r]);
    }
  }

  void backward(const Work& work) const override {
    for (Index r = 0; r < work.rows; ++r) {
      move_pixels(output.image(work.delta().data)[r], draw_(key(work, r)).inverse(),
                  output.image(work.input_delta().data)[r]);
    }
  }

 private:
  std::function<Motion(Key)> draw_;
};

Inferred infer_flip(Arguments& /*arguments*/, Shapes inputs) {
  require_spatial_axes(inputs[0], 2);
  return {inputs[0]};
}

NodePointer make_flip(const Site& site) {
  const bool horizontal = site.arguments.flag("horizontal");
  const bool vertical = site.arguments.flag("vertical");
  if (!site.training) return nullptr;
  return std::make_unique<MotionNode>(site, [=, shape = site.output](Key key) {
    const bool across = horizontal && (key.bits & 1) != 0;
    const bool down = vertical && (key.bits & 2) != 0;
    return Motion{down ? -1 : 1, across ? -1 : 1, down ? shape.height - 1 : 0,
                  across ? shape.width - 1 : 0};
  });
}

/// Leaves the largest shift as (vertical, horizontal). A signal is shifted in time.
Inferred infer_shift(Arguments& arguments, Shapes inputs) {
  Shape pixels = arguments.integers("pixels", 2, 0);
  if (inputs[0].size() == 2) {
    if (pixels[0] != pixels[1])
      throw ShapeError("a signal shifts in time only. Give one number of steps.");
    pixels[0] = 0;
  } else {
    require_spatial_axes(inputs[0], 2);
  }
  arguments.values["pixels"] = pixels;
  return {inputs[0]};
}

NodePointer make_shift(const Site& site) {
  if (!site.training) return nullptr;
  return std::make_unique<MotionNode>(site,
                                      [most = site.arguments.integers("pixels", 2, 0)](Key key) {
                                        return Motion{1, 1, most[0] - key[0].below(2 * most[0] + 1),
                                                      most[1] - key[1].below(2 * most[1] + 1)};
                                      });
}

}  // namespace

Schemas noise_schemas() {
  return {
      any_length({"dropout", {{"rate"}}, infer_dropout, make_dropout}),
      {"random_flip", {{"horizontal", true}, {"vertical", false}}, infer_flip, make_flip},
      {"random_shift", {{"pixels"}}, infer_shift, make_shift},
  };
}

}  // namespace brisknet::BRISKNET_VARIANT
