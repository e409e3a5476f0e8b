// Operations that vary the examples in training, and otherwise do nothing.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "kernels/noise.hpp"
#include "ops/core/mixup.hpp"
#include "ops/core/random_node.hpp"
#include "ops/core/schema.hpp"
#include "simd/vec.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

/// Uniform between -limit and limit.
double within(double limit, Key key) { return limit * (2 * key.fraction() - 1); }

/// Applies a linear map to each image, which `Draw` makes of the row's key. A map has
/// `apply(from, to)`, and `apply_transposed(from, to)` for the backward pass.
template <typename Draw>
class ImageMapNode final : public RandomNode {
 public:
  ImageMapNode(const Site& site, Draw draw) : RandomNode(site), draw_(std::move(draw)) {}

  void forward(const Work& work) const override {
    for (Index r = 0; r < work.rows; ++r) {
      draw_(key(work, r))
          .apply(output.image(work.input().data)[r], output.image(work.output().data)[r]);
    }
  }

  void backward(const Work& work) const override {
    for (Index r = 0; r < work.rows; ++r) {
      draw_(key(work, r))
          .apply_transposed(output.image(work.delta().data)[r],
                            output.image(work.input_delta().data)[r]);
    }
  }

 private:
  Draw draw_;
};

template <typename Draw>
NodePointer map_images(const Site& site, Draw draw) {
  return site.training ? std::make_unique<ImageMapNode<Draw>>(site, std::move(draw)) : nullptr;
}

Inferred infer_flip(Arguments& /*arguments*/, Shapes inputs) {
  require_spatial_axes(inputs[0], 2);
  return {inputs[0]};
}

NodePointer make_flip(const Site& site) {
  const bool horizontal = site.arguments.flag("horizontal");
  const bool vertical = site.arguments.flag("vertical");
  return map_images(site, [=, shape = site.output](Key key) {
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
  return map_images(site, [most = site.arguments.integers("pixels", 2, 0)](Key key) {
    return Motion{1, 1, most[0] - key[0].below(2 * most[0] + 1),
                  most[1] - key[1].below(2 * most[1] + 1)};
  });
}

Inferred infer_erase(Arguments& arguments, Shapes inputs) {
  const double probability = arguments.real("probability");
  const double least = arguments.real("min_area");
  const double most = arguments.real("max_area");
  require(probability >= 0 && probability <= 1, "a probability must be from 0 to 1");
  require(least >= 0 && least <= most && most <= 1,
          "the areas must be shares of the image, with min_area at most max_area");
  require(arguments.real("max_aspect") >= 1, "max_aspect must be at least 1");
  return infer_flip(arguments, inputs);
}

NodePointer make_erase(const Site& site) {
  const double probability = site.arguments.real("probability");
  const double least = site.arguments.real("min_area");
  const double most = site.arguments.real("max_area");
  const double log_aspect = std::log(site.arguments.real("max_aspect"));
  return map_images(site, [=, shape = site.output](Key key) {
    if (key[0].fraction() >= probability) return Erasure{};
    const double share = least + (most - least) * key[1].fraction();
    const double side = std::sqrt(share * static_cast<double>(shape.pixels()));
    const double stretch = std::exp(within(log_aspect, key[2]) / 2);
    const auto pixels = [](double length, Index limit) {
      return static_cast<Index>(std::min(std::floor(length + 0.5), static_cast<double>(limit)));
    };
    const Extent size{pixels(side * stretch, shape.height), pixels(side / stretch, shape.width)};
    return Erasure{key[3].below(shape.height - size.height + 1),
                   key[4].below(shape.width - size.width + 1), size};
  });
}

Inferred infer_affine(Arguments& arguments, Shapes inputs) {
  const double degrees = arguments.real("degrees");
  const double scale = arguments.real("scale");
  require(degrees >= 0 && degrees <= 180, "degrees must be from 0 to 180");
  require(scale >= 0 && scale < 1, "scale must be at least 0 and below 1");
  require(arguments.real("pixels") >= 0, "pixels must be at least 0");
  return infer_flip(arguments, inputs);
}

NodePointer make_affine(const Site& site) {
  const double radians = site.arguments.real("degrees") * (std::numbers::pi / 180);
  const double scale = site.arguments.real("scale");
  const double pixels = site.arguments.real("pixels");
  return map_images(site, [=](Key key) {
    const double angle = within(radians, key[0]);
    const double zoom = 1 + within(scale, key[1]);
    return Warp{std::cos(angle) / zoom, std::sin(angle) / zoom, within(pixels, key[2]),
                within(pixels, key[3])};
  });
}

/// Blends each row of the batch with its `Batch::partner`. The losses blend their targets alike.
class MixupNode final : public RandomNode {
 public:
  explicit MixupNode(const Site& site) : RandomNode(site), alpha_(site.arguments.real("alpha")) {}

  [[nodiscard]] Tasks tasks() const override {
    return {.forward = {task<&MixupNode::forward>(this, work_per_row, Task::batch)},
            .backward = {task<&MixupNode::backward>(this, work_per_row, Task::batch)}};
  }

  void forward(const Work& work) const override {
    // The larger side of Beta(alpha, alpha), by Bailey's polar method for Student's t.
    const Key own = key(work, 0);
    const double t = std::sqrt(std::pow(own[0].fraction(), -1 / alpha_) - 1) *
                     std::cos(own[1].fraction() * (std::numbers::pi / 2));
    work.batch.own_share = (1 + std::sin(std::atan(t))) / 2;
    blend(work, work.input(), work.output());
    activate(work);
  }

  void backward(const Work& work) const override { blend(work, work.delta(), work.input_delta()); }

 private:
  void blend(const Work& work, ConstBlock from, Block to) const {
    const Vec share = 1 - work.batch.own_share.value_or(1);
    const Index lines = output.lines();
    for (Index row = 0; row < work.rows; ++row) {
      const ConstBlock own = from.middle_rows(row * lines, lines);
      const Index partner = is_blended(work.batch, row) ? work.batch.partner(row) : row;
      const ConstBlock other = from.middle_rows(partner * lines, lines);
      for_each_vector(own, [=](Index r, Index c) {
        const Vec value = load(own.row(r) + c);
        store(to.row(row * lines + r) + c, fma(load(other.row(r) + c) - value, share, value));
      });
    }
  }

  double alpha_;
};

Inferred infer_mixup(Arguments& arguments, Shapes inputs) {
  require(arguments.real("alpha") >= 0, "mixup's alpha must be at least 0");
  return {inputs[0]};
}

NodePointer make_mixup(const Site& site) {
  return site.training && site.arguments.real("alpha") > 0 ? make<MixupNode>(site) : nullptr;
}

}  // namespace

Schemas augmentation_schemas() {
  return {
      {"random_flip", {{"horizontal", true}, {"vertical", false}}, infer_flip, make_flip},
      {"random_shift", {{"pixels"}}, infer_shift, make_shift},
      {"random_erase",
       {{"probability", 0.5}, {"min_area", 0.02}, {"max_area", 0.33}, {"max_aspect", 3.3}},
       infer_erase,
       make_erase},
      {"random_affine",
       {{"degrees", 0.0}, {"scale", 0.0}, {"pixels", 0.0}},
       infer_affine,
       make_affine},
      {"mixup", {{"alpha", 0.2}}, infer_mixup, make_mixup},
  };
}

}  // namespace brisknet::BRISKNET_VARIANT
