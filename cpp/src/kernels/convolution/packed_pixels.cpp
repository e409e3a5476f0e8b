#include "kernels/convolution/packed_pixels.hpp"

#include <algorithm>

#include "simd/vec.hpp"

namespace brisknet::BRISKNET_VARIANT {

PackedPixels::PackedPixels(const ConvolutionShape& shape) : shape_(shape) {
  const Index width = shape.output.width;
  const auto cost = [&](Index pixels) {  // of one line, in multiply-adds
    const Index taps = shape.window.size.height * window_width(pixels) * shape.input.channels;
    const Index unpacking = pixels == 1 ? 0 : 3 * width;
    return ceil_div(width, pixels) * (taps / (multiplies_pairs ? 2 : 1) + 4) + unpacking;
  };
  const Index most = shape.window.is_dilated() ? 1 : std::min(lanes / shape.output.channels, width);
  for (Index pixels = 2; pixels <= most; ++pixels) {
    if (cost(pixels) < cost(count_)) count_ = pixels;
  }
  for (Index x = 0; x < width; x += count_) starts_.push_back(std::min(x, width - count_));
}

Filters PackedPixels::filters(const Real* derived) const {
  return {{derived + lanes, taps(), count_ * shape_.output.channels, lanes}, derived, nullptr};
}

void PackedPixels::derive(const Filters& filters, Real* derived) const {
  const Index columns = filters.weights.columns;
  const Index channels = shape_.input.channels;
  const Index run = shape_.window.size.width * channels;
  for (Index pixel = 0; pixel < count_; ++pixel) {
    Real* const bias = derived + pixel * columns;
    std::copy_n(filters.bias, columns, bias);
    for (Index y = 0; y < shape_.window.size.height; ++y) {
      const Index first = (y * window_width() + pixel * shape_.window.stride.width) * channels;
      for (Index i = 0; i < run; ++i) {
        std::copy_n(filters.weights.row(y * run + i), columns, bias + (1 + first + i) * lanes);
      }
    }
  }
}

void PackedPixels::unpack(const Real* packs, Index count, Image to) const {
  const Index pixels = count_;
  for (Index line = 0; line < count * to.height; ++line) {
    for (const Index start : starts_) {
      Real* const first = to.pixel(line, start);
      for (Index i = 0; i < pixels; ++i) store(first + i * lanes, load(packs + i * to.channels));
      packs += lanes;
    }
  }
}

}  // namespace brisknet::BRISKNET_VARIANT
