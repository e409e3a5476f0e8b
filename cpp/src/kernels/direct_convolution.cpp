// Convolution as a product whose left operand is read straight from zero-padded images, through
// one table of pixel offsets and one of tap offsets. The weight gradient swaps the two tables.
#include <algorithm>
#include <optional>
#include <vector>

#include "kernels/convolution.hpp"
#include "kernels/input_gradient.hpp"
#include "kernels/patches.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

std::vector<Index> pixel_offsets(const ConvolutionShape& shape, Index images) {
  const Image input = shape.padded_input(nullptr);
  const Extent stride = shape.window.stride;
  std::vector<Index> offsets;
  for (Index i = 0; i < images; ++i) {
    for (Index y = 0; y < shape.output.height; ++y) {
      for (Index x = 0; x < shape.output.width; ++x) {
        offsets.push_back(input.offset(i, y * stride.height, x * stride.width));
      }
    }
  }
  return offsets;
}

std::vector<Index> tap_offsets(const ConvolutionShape& shape) {
  const Image input = shape.padded_input(nullptr);
  std::vector<Index> offsets;
  for (Index y = 0; y < shape.window.size.height; ++y) {
    for (Index i = 0; i < shape.window.size.width * input.channels; ++i) {
      offsets.push_back(input.offset(0, y, 0) + i);
    }
  }
  return offsets;
}

class Direct final : public ConvolutionKernel {
 public:
  explicit Direct(const ConvolutionShape& shape)
      : shape_(shape),
        group_(std::clamp<Index>(192 / shape.output.pixels(), 1, 16)),
        input_size_(padded(group_ * shape.padded_input(nullptr).image_stride)),
        by_pixel_(pixel_offsets(shape, group_), tap_offsets(shape), input_size_),
        by_tap_(tap_offsets(shape), pixel_offsets(shape, group_), input_size_) {
    if (shape.needs_input_delta) input_gradient_.emplace(shape, group_);
  }

  [[nodiscard]] Index group() const override { return group_; }
  [[nodiscard]] Index derived_size() const override {
    return input_gradient_ ? input_gradient_->derived_size() : 0;
  }
  [[nodiscard]] Index scratch_size() const override {
    return std::max(
        input_size_ + std::max({by_pixel_.scratch_size(), by_tap_.scratch_size(), lanes}),
        input_gradient_ ? input_gradient_->scratch_size() : 0);
  }

  void derive(ConstBlock weights, Real* derived, Index index, Index /*count*/) const override {
    if (input_gradient_ && index == 0) input_gradient_->derive(weights, derived);  // it is little
  }

  void forward(ConstImage input, Index count, const Filters& filters, bool relu, Image output,
               Real* scratch) const override {
    product(read(by_pixel_, input, count, scratch), {filters.weights}, output.pixels(count),
            {.bias = filters.bias, .relu = relu});
  }

  void backward(ConstImage input, ConstImage delta, Index count, const Filters& filters,
                const GradientSum& sum, Image input_delta, Real* scratch) const override {
    if (sum.weights.data != nullptr) {
      product(read(by_tap_, input, count, scratch), {delta.pixels(count)}, sum.weights,
              {.accumulate = sum.accumulate || !sum.first});
    }
    if (input_gradient_) {
      input_gradient_->compute(delta, count, filters.derived, input_delta, scratch);
    }
  }

 private:
  Indexed read(const Patches& patches, ConstImage input, Index count, Real* scratch) const {
    const Image to = shape_.padded_input(scratch);
    pad_images(input, count, shape_.window.padding.top, shape_.window.padding.left, to);
    return patches.over(scratch, count * to.image_stride, scratch + input_size_);
  }

  ConvolutionShape shape_;
  Index group_;
  Index input_size_;
  Patches by_pixel_;
  Patches by_tap_;
  std::optional<InputGradient> input_gradient_;
};

}  // namespace

std::unique_ptr<ConvolutionKernel> direct_convolution(const ConvolutionShape& shape) {
  return std::make_unique<Direct>(shape);
}

}  // namespace brisknet::BRISKNET_VARIANT
