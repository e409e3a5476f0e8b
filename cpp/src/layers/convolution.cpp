#include "kernels/convolution.hpp"

#include <optional>
#include <utility>

#include "kernels/buffer.hpp"
#include "kernels/pooled_gradient.hpp"
#include "kernels/pooling.hpp"
#include "layers/node.hpp"
#include "layers/pooling.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

/// With a max-pool absorbed, the full-size images exist only a group at a time, in scratch.
class ConvolutionNode final : public Node {
 public:
  ConvolutionNode(const Convolution& convolution, const Site& site)
      : Node(site, site.needs_input_delta ? site.given.with_pixel_lines() : site.given) {
    const Index filters = convolution.filters;
    require(filters >= 1 && filters <= INT32_MAX, "a convolution needs from 1 to 2^31 - 1 filters");
    output = convolved_ = {slide_over(input.shape, convolution.window, filters), true};
    shape_ = {input.shape, input.pixel_stride(), output.shape, convolution.window,
              site.needs_input_delta};
    require(shape_.taps() <= (Index{1} << 26), "a filter may have at most 2^26 weights");
    parameters = {{.role = Parameter::weights,
                   .rows = shape_.taps(),
                   .columns = filters,
                   .fan_out = shape_.taps() / input.shape.channels * filters},
                  {Parameter::bias, 1, filters}};
    Buffer<Real>::check_fits(parameters[0].size());
    Buffer<Real>::check_fits(output.example_size());

    kernel_ = winograd_convolution(shape_);
    direct_ = !kernel_;
    if (direct_) kernel_ = direct_convolution(shape_);
    derived_ = Buffer<Real>(kernel_->derived_size());
    scratch_size = kernel_scratch_ = round_up(kernel_->scratch_size(), per_cache_line);
    work_per_row = std::min<Index>(output.example_size(), INT32_MAX) * shape_.taps();
    derives = kernel_->derived_size() > 0;
    linear = fuses_relu = true;
  }

  bool absorb(const MaxPool& pool) override {
    if (pool_) return false;
    pool_ = pool.window;
    output = max_pooled(convolved_, pool);
    memo_size = output.example_size();
    scratch_size += kernel_->group() * convolved_.example_size();
    if (learns && direct_ && PooledGradient::pays(shape_, pool.window, output.shape)) {
      pooled_gradient_.emplace(shape_, pool.window, output.shape);
      scratch_size = std::max(scratch_size, pooled_gradient_->scratch_size());
    }
    linear = fuses_relu = false;  // a ReLU after the pool has fewer values to visit
    return true;
  }

  void derive(Real* weights, Share share) override {
    kernel_->derive(filters(weights), derived_.data(), share.index, share.count);
  }

  Block forward(const Work& work) const override {
    const Image in = input.image(work.input.data);
    const Image out = output.image(work.output.data);
    for (Index i = 0; i < work.rows; i += kernel_->group()) {
      const Index count = std::min(kernel_->group(), work.rows - i);
      const Image z = pool_ ? unpooled(work) : out[i];
      kernel_->forward(in[i], count, filters(work.step.weights), fuses_relu && has_relu(), z,
                       work.scratch);
      if (pool_) max_pool_forward(z, count, *pool_, out[i], winners(work, i));
    }
    return work.output;
  }

  void backward(const Work& work) override {
    const Image in = input.image(work.input.data);
    const Image delta = output.image(work.delta.data);
    const Image input_delta = input.image(work.input_delta.data);
    work.for_each_segment([&](const Segment& segment) {
      GradientSum sum{{}, segment.accumulate(), true, false};
      if (learns) {
        sum.weights = work.partial(parameters[0], segment.slice);
        sum_rows(segment.lines_of(work.delta, output),
                 work.partial(parameters[1], segment.slice).data, segment.accumulate());
      }
      if (pooled_gradient_) {
        pooled_gradient_->compute(in[segment.first], delta[segment.first],
                                  winners(work, segment.first), segment.rows,
                                  std::exchange(sum.weights, {}), sum.accumulate, work.scratch);
        if (input_delta.data == nullptr) return;
      }
      const Index end = segment.first + segment.rows;
      for (Index i = segment.first; i < end; i += kernel_->group(), sum.first = false) {
        const Index count = std::min(kernel_->group(), end - i);
        sum.last = i + count == end;
        if (pool_) max_pool_backward(delta[i], winners(work, i), count, *pool_, unpooled(work));
        kernel_->backward(in[i], pool_ ? unpooled(work) : delta[i], count,
                          filters(work.step.weights), sum,
                          input_delta.data == nullptr ? Image{} : input_delta[i], work.scratch);
      }
    });
  }

 private:
  [[nodiscard]] Filters filters(Real* weights) const {
    return {parameters[0].in(weights), row_of(1, weights), derived_.data()};
  }
  [[nodiscard]] Image unpooled(const Work& work) const {
    return convolved_.image(work.scratch + kernel_scratch_);
  }
  [[nodiscard]] Real* winners(const Work& work, Index row) const {
    return work.memo == nullptr ? nullptr : work.memo + row * memo_size;
  }

  ConvolutionShape shape_;
  std::unique_ptr<ConvolutionKernel> kernel_;
  bool direct_;
  Index kernel_scratch_ = 0;
  Buffer<Real> derived_;
  Layout convolved_;
  std::optional<Window> pool_;
  std::optional<PooledGradient> pooled_gradient_;
};

}  // namespace

NodePointer make_node(const Convolution& convolution, const Site& site) {
  return std::make_unique<ConvolutionNode>(convolution, site);
}

}  // namespace brisknet::BRISKNET_VARIANT
