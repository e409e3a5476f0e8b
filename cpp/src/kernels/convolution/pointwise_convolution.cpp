// A 1 x 1 convolution is a dense layer on each pixel, which reads the images where they lie. Under
// a stride, the pixels that it meets are first copied side by side.
#include <algorithm>
#include <vector>

#include "kernels/convolution/convolution.hpp"
#include "kernels/product/product.hpp"
#include "simd/vec.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

class Pointwise final : public ConvolutionKernel {
 public:
  explicit Pointwise(const ConvolutionShape& shape)
      : ConvolutionKernel(shape),
        pitch_(shape.input_pixel_stride),
        images_(std::clamp<Index>(pixels_per_product / shape.output.pixels(), 1, 16)) {
    if (shape.output.pixels() == shape.input.pixels()) return;
    const ImageShape& input = shape.input;
    met_ = window_corners(
        shape, Image::dense(nullptr, {input.height, input.width}, input.channels, pitch_), images_);
  }

  static bool supports(const ConvolutionShape& shape) {
    return shape.groups == 1 && shape.window.size == Extent{1, 1} &&
           shape.window.padding == Padding{} && shape.has_vector_pixels();
  }

  [[nodiscard]] Index most_images() const override { return images_; }
  [[nodiscard]] Index scratch_size() const override { return std::ssize(met_) * pitch_; }
  [[nodiscard]] Index derived_size() const override {
    return shape_.needs_input_delta ? shape_.output.channels * stride_for(pitch_) : 0;
  }

  void derive(const Filters& filters, Real* derived, Index index, Index /*count*/) const override {
    if (shape_.needs_input_delta && index == 0)
      transpose(filters.weights, derived, stride_for(pitch_));
  }

  [[nodiscard]] Index band_unit() const override { return 1; }

  void forward_band(const Band& band, const Filters& filters, bool relu,
                    Scratch scratch) const override {
    const Index height = band.output.height;
    for_each_run(band.input, band.count, [&](Index first, Index images) {
      product(Strided::rows_of(met_pixels(band.input[first], images, height, scratch)),
              {filters.weights}, band.output[first].pixels(images), scratch.packing,
              {.bias = filters.bias, .relu = relu});
    });
  }

  void backward(ConstImage input, ConstImage delta, Index count, const Filters& filters,
                const GradientSum& sum, Image input_delta, Scratch scratch) const override {
    if (sum.weights.data != nullptr) {
      for_each_run(input, count, [&](Index first, Index images) {
        product(Strided::columns_of(met_pixels(input[first], images, delta.height, scratch)),
                {delta[first].pixels(images)}, sum.weights, scratch.packing,
                {.accumulate = sum.has_begun() || first > 0});
      });
    }
    if (input_delta.data == nullptr) return;
    const ConstBlock transposed{filters.derived, delta.channels, input.channels,
                                stride_for(pitch_)};
    const Block result =
        met_.empty() ? input_delta.pixels(count) : side_by_side(count * delta.height, scratch);
    product(Strided::rows_of(delta.pixels(count)), {transposed}, result, scratch.packing);
    if (met_.empty()) return;
    fill(input_delta.pixels(count), 0);
    for_each_vector(result, [=, met = met_.data()](Index r, Index c) {
      store(input_delta.data + met[r] + c, load(result.row(r) + c));
    });
  }

 private:
  static constexpr Index pixels_per_product = 288;

  /// Calls `visit(first image, images)` on runs of images that have no gaps between them.
  template <typename Visit>
  void for_each_run(ConstImage input, Index count, Visit visit) const {
    const Index run = input.image_stride == shape_.input.pixels() * pitch_ ? count : 1;
    for (Index first = 0; first < count; first += run) visit(first, run);
  }

  [[nodiscard]] Block side_by_side(Index lines, Scratch scratch) const {
    return {scratch.values, lines * shape_.output.width, shape_.input.channels, pitch_};
  }

  [[nodiscard]] ConstBlock met_pixels(ConstImage input, Index count, Index output_height,
                                      Scratch scratch) const {
    if (met_.empty()) return input.pixels(count);
    const Block to = side_by_side(count * output_height, scratch);
    for_each_vector(to, [=, met = met_.data()](Index r, Index c) {
      store(to.row(r) + c, load(input.data + met[r] + c));
    });
    return to;
  }

  Index pitch_;
  Index images_;
  std::vector<Index> met_;  // the offsets of the pixels that a stride meets; empty without one
};

}  // namespace

const ConvolutionMethod pointwise_convolution{Pointwise::supports, make_kernel<Pointwise>};

}  // namespace brisknet::BRISKNET_VARIANT
