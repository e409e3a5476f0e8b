#include "layers/pooling.hpp"

#include "kernels/pooling.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

class MaxPoolNode final : public Node {
 public:
  MaxPoolNode(const MaxPool& pool, const Site& site)
      : Node(site, site.given.with_pixel_lines()), window_(pool.window) {
    output = max_pooled(input, pool);
    memo_size = output.example_size();
  }

  Block forward(const Work& work) const override {
    max_pool_forward(input.image(work.input.data), work.rows, window_,
                     output.image(work.output.data), work.memo);
    return work.output;
  }

  void backward(const Work& work) override {
    max_pool_backward(output.image(work.delta.data), work.memo, work.rows, window_,
                      input.image(work.input_delta.data));
  }

 private:
  Window window_;
};

class AveragePoolNode final : public Node {
 public:
  AveragePoolNode(const AveragePool& pool, const Site& site)
      : Node(site, site.given.with_pixel_lines()), window_(pool.window) {
    output = {slide_over(input.shape, window_, input.shape.channels), true};
  }

  Block forward(const Work& work) const override {
    average_pool_forward(input.image(work.input.data), work.rows, window_,
                         output.image(work.output.data));
    return work.output;
  }

  void backward(const Work& work) override {
    average_pool_backward(output.image(work.delta.data), work.rows, window_,
                          input.image(work.input_delta.data));
  }

 private:
  Window window_;
};

}  // namespace

Layout max_pooled(const Layout& input, const MaxPool& pool) {
  const Shape shape = slide_over(input.shape, pool.window, input.shape.channels);
  const auto [size, stride, padding] = pool.window;
  require(std::max(padding.top, padding.bottom) < size.height &&
              std::max(padding.left, padding.right) < size.width,
          "a max-pool's padding must be smaller than its window");
  require(size.height * size.width <= (1 << 24),  // places in a window are counted in a float
          "a max-pool's window may have at most 2^24 cells");
  return {shape, true};
}

NodePointer make_node(const MaxPool& pool, const Site& site) {
  return std::make_unique<MaxPoolNode>(pool, site);
}

NodePointer make_node(const AveragePool& pool, const Site& site) {
  return std::make_unique<AveragePoolNode>(pool, site);
}

}  // namespace brisknet::BRISKNET_VARIANT
