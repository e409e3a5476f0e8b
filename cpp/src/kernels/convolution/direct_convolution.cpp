// Convolution as a product whose left operand is read straight from zero-padded images, through
// one table of pixel offsets and one of tap offsets. The weight gradient swaps the two tables.
#include <algorithm>
#include <optional>
#include <vector>

#include "kernels/convolution/convolution.hpp"
#include "kernels/convolution/input_gradient.hpp"
#include "kernels/convolution/packed_pixels.hpp"
#include "kernels/convolution/patches.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

std::vector<Index> pixel_offsets(const ConvolutionShape& shape, Index images,
                                 const std::vector<Index>& columns) {
  const Image input = shape.padded_input(nullptr);
  const Extent stride = shape.window.stride;
  std::vector<Index> offsets;
  for (Index i = 0; i < images; ++i) {
    for (Index y = 0; y < shape.output.height; ++y) {
      for (const Index x : columns) {
        offsets.push_back(input.offset(i, y * stride.height, x * stride.width));
      }
    }
  }
  return offsets;
}

std::vector<Index> tap_offsets(const ConvolutionShape& shape, Index window_width) {
  const Image input = shape.padded_input(nullptr);
  const Extent dilation = shape.window.dilation;
  std::vector<Index> offsets;
  for (Index y = 0; y < shape.window.size.height; ++y) {
    for (Index x = 0; x < window_width; ++x) {
      const Index cell = input.offset(0, y * dilation.height, x * dilation.width);
      for (Index c = 0; c < input.channels; ++c) offsets.push_back(cell + c);
    }
  }
  return offsets;
}

class Direct final : public ConvolutionKernel {
 public:
  explicit Direct(const ConvolutionShape& shape)
      : ConvolutionKernel(shape),
        images_(std::clamp<Index>(192 / shape.output.pixels(), 1, 16)),
        input_size_(padded(images_ * shape.padded_input(nullptr).image_stride)),
        packs_(shape),
        by_pixel_(pixel_offsets(shape, images_, packs_.starts()),
                  tap_offsets(shape, packs_.window_width()), input_size_),
        by_tap_(tap_offsets(shape, shape.window.size.width),
                window_corners(shape, shape.padded_input(nullptr), images_), input_size_) {
    if (shape.needs_input_delta) input_gradient_.emplace(shape, images_);
  }

  static bool supports(const ConvolutionShape& shape) { return shape.groups == 1; }

  [[nodiscard]] Index most_images() const override { return images_; }
  [[nodiscard]] Index derived_size() const override {
    return packs_.derived_size() + (input_gradient_ ? input_gradient_->derived_size() : 0);
  }
  [[nodiscard]] Index scratch_size() const override {
    const Index packed_size = packs_.pays() ? packs_of(images_ * shape_.output.height) * lanes : 0;
    return std::max(input_size_ +
                        std::max(by_pixel_.scratch_size() + packed_size, by_tap_.scratch_size()) +
                        lanes,
                    input_gradient_ ? input_gradient_->scratch_size() : 0);
  }

  void derive(const Filters& filters, Real* derived, Index index, Index /*count*/) const override {
    if (index > 0) return;  // too little to share
    if (packs_.pays()) packs_.derive(filters, derived);
    if (input_gradient_) input_gradient_->derive(filters.weights, derived + packs_.derived_size());
  }

  [[nodiscard]] Index band_unit() const override { return 1; }

  void forward_band(const Band& band, const Filters& filters, bool relu,
                    Scratch scratch) const override {
    const auto& [input, top, output, count] = band;
    const Indexed patches = read(by_pixel_, band, scratch.values);
    if (!packs_.pays()) {
      return product(patches, {filters.weights}, output.pixels(count), scratch.packing,
                     {.bias = filters.bias, .relu = relu});
    }
    const Filters shifted = packs_.filters(filters.derived);
    const Block packs{scratch.values + input_size_ + by_pixel_.scratch_size(),
                      packs_of(count * output.height), shifted.weights.columns, lanes};
    product(patches, {shifted.weights}, packs, scratch.packing,
            {.bias = shifted.bias, .relu = relu});
    packs_.unpack(packs.data, count, output);
  }

  void backward(ConstImage input, ConstImage delta, Index count, const Filters& filters,
                const GradientSum& sum, Image input_delta, Scratch scratch) const override {
    if (sum.weights.data != nullptr) {
      const Band whole{input, shape_.window.padding.top, {.height = delta.height}, count};
      product(read(by_tap_, whole, scratch.values), {delta.pixels(count)}, sum.weights,
              scratch.packing, {.accumulate = sum.has_begun()});
    }
    if (input_delta.data != nullptr && input_gradient_) {
      input_gradient_->compute(delta, count, filters.derived + packs_.derived_size(), input_delta,
                               scratch);
    }
  }

 private:
  [[nodiscard]] Index packs_of(Index lines) const { return lines * std::ssize(packs_.starts()); }

  Indexed read(const Patches& patches, const Band& band, Real* scratch) const {
    const Image to = pad_band(band, shape_.window, shape_.padded_input(scratch));
    return patches.over(scratch, band.count * to.image_stride, scratch + input_size_);
  }

  Index images_;
  Index input_size_;
  PackedPixels packs_;
  Patches by_pixel_;
  Patches by_tap_;
  std::optional<InputGradient> input_gradient_;
};

}  // namespace

const ConvolutionMethod direct_convolution{Direct::supports, make_kernel<Direct>};

}  // namespace brisknet::BRISKNET_VARIANT
