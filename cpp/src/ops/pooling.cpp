#include "kernels/pooling.hpp"

#include "ops/core/fusion.hpp"
#include "ops/core/steps.hpp"
#include "ops/core/window.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

class PoolNode : public Node {
 protected:
  PoolNode(const Site& site, const Window& window)
      : Node(site.given().with_pixel_lines()), window_(window) {
    output = {site.output, true};
    needs.inputs = false;
  }

  Window window_;
};

class MaxPoolNode final : public PoolNode, public MaxPooling {
 public:
  explicit MaxPoolNode(const Site& site) : MaxPoolNode(site, window_of(site.arguments, "size")) {}
  MaxPoolNode(const Site& site, const Window& window) : PoolNode(site, window) {
    saved = {output};  // the place of each maximum in its window
  }

  [[nodiscard]] const Window& window() const override { return window_; }

  void forward(const Work& work) const override {
    max_pool_forward(input().image(work.input().data), work.rows, window_,
                     output.image(work.output().data), work.saved().data);
  }

  void backward(const Work& work) const override {
    max_pool_backward(output.image(work.delta().data), work.saved().data, work.rows, window_,
                      input().image(work.input_delta().data));
  }
};

class AveragePoolNode final : public PoolNode {
 public:
  explicit AveragePoolNode(const Site& site) : PoolNode(site, window_of(site.arguments, "size")) {}
  AveragePoolNode(const Site& site, const Window& window) : PoolNode(site, window) {}

  void forward(const Work& work) const override {
    sum_over_windows(input().image(work.input().data), work.rows, window_, inverse_area(window_),
                     output.image(work.output().data));
  }

  void backward(const Work& work) const override {
    spread_over_windows(output.image(work.delta().data), work.rows, window_, inverse_area(window_),
                        input().image(work.input_delta().data));
  }
};

/// Places in a window are counted in a float.
void require_countable(Index cells) {
  if (cells > (1 << 24))
    throw ShapeError("a window may have at most 2^24 cells. Pool in several steps.");
}

template <Index Axes>
Inferred infer_pool(Arguments& arguments, Shapes inputs) {
  const Shape given_size = arguments.integers("size", Axes);
  arguments.values.emplace("stride", given_size);
  const Shape output = slide_window(arguments, "size", inputs[0], Axes, inputs[0].back());
  const auto [size, stride, padding, dilation] = window_of(arguments, "size");
  if (std::max(padding.top, padding.bottom) >= size.height ||
      std::max(padding.left, padding.right) >= size.width) {
    throw ShapeError("a window of " + describe(given_size) +
                     " could hold nothing but its padding. Pad by less than the window's size.");
  }
  require_countable(size.height * size.width);
  return {output};
}

template <Index Axes>
Inferred infer_global_pool(Arguments& /*arguments*/, Shapes inputs) {
  require_spatial_axes(inputs[0], Axes);
  return {{inputs[0].back()}};
}

Inferred infer_global_maximum(Arguments& arguments, Shapes inputs) {
  require_countable(as_image(inputs[0]).pixels());
  return infer_global_pool<2>(arguments, inputs);
}

template <typename Pool>
NodePointer make_global(const Site& site) {
  const ImageShape& image = site.given().shape;
  return std::make_unique<Pool>(site, Window{{image.height, image.width}});
}

Inferred infer_signal_pool(Arguments& arguments, Shapes inputs) {
  return infer_over_steps(infer_pool<1>, "size", arguments, inputs);
}

Inferred infer_signal_maximum(Arguments& arguments, Shapes inputs) {
  Inferred inferred = infer_global_pool<1>(arguments, inputs);
  inferred.longest = 1 << 24;  // places are counted in a float
  if (inputs[0][0] > inferred.longest)
    throw ShapeError("it takes at most 2^24 steps. Pool in several steps.");
  return inferred;
}

template <typename Pool, Pooling Kind>
NodePointer make_signal_pool(const Site& site) {
  return site.given().ragged() ? make_step_pool(site, Kind) : make<Pool>(site);
}

template <typename Pool, Pooling Kind>
NodePointer make_global_signal_pool(const Site& site) {
  if (site.given().ragged()) return make_global_step_pool(site, Kind);
  return make_global<Pool>(site);
}

}  // namespace

Schemas pooling_schemas() {
  const std::vector<Schema::Declared> window{{"size", 2}, {"stride"}, {"padding", "valid"}};
  return {
      any_length({"max_pool_1d", window, infer_signal_pool,
                  make_signal_pool<MaxPoolNode, Pooling::maximum>}),
      {"max_pool_2d", window, infer_pool<2>, make<MaxPoolNode>},
      any_length({"avg_pool_1d", window, infer_signal_pool,
                  make_signal_pool<AveragePoolNode, Pooling::average>}),
      {"avg_pool_2d", window, infer_pool<2>, make<AveragePoolNode>},
      any_length({"global_avg_pool_1d",
                  {},
                  infer_global_pool<1>,
                  make_global_signal_pool<AveragePoolNode, Pooling::average>}),
      any_length({"global_max_pool_1d",
                  {},
                  infer_signal_maximum,
                  make_global_signal_pool<MaxPoolNode, Pooling::maximum>}),
      {"global_avg_pool_2d", {}, infer_global_pool<2>, make_global<AveragePoolNode>},
      {"global_max_pool_2d", {}, infer_global_maximum, make_global<MaxPoolNode>},
  };
}

}  // namespace brisknet::BRISKNET_VARIANT
