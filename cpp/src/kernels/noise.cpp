#include "kernels/noise.hpp"

#include <algorithm>
#include <cstdint>
#include <type_traits>

namespace brisknet::BRISKNET_VARIANT {
namespace {

/// Calls `visit(pixel, source, weight)` with the offsets of each pixel and of each of the up to
/// four that it is interpolated from.
template <typename Visit>
void for_each_source(const Warp& warp, ConstImage image, Visit visit) {
  const auto height = static_cast<double>(image.height);
  const auto width = static_cast<double>(image.width);
  for (Index y = 0; y < image.height; ++y) {
    for (Index x = 0; x < image.width; ++x) {
      const double down = static_cast<double>(y) - (height - 1) / 2;
      const double across = static_cast<double>(x) - (width - 1) / 2;
      // Counted from one pixel outside, so that truncation rounds down.
      const double row = warp.cosine * down - warp.sine * across + warp.y_shift + (height + 1) / 2;
      const double column =
          warp.sine * down + warp.cosine * across + warp.x_shift + (width + 1) / 2;
      if (row <= 0 || row >= height + 1 || column <= 0 || column >= width + 1) continue;
      const auto bottom = static_cast<Index>(row);
      const auto right = static_cast<Index>(column);
      const auto lower = static_cast<Real>(row - static_cast<double>(bottom));
      const auto later = static_cast<Real>(column - static_cast<double>(right));
      const auto visit_row = [&](Index source_y, Real weight) {
        const Index pixel = image.offset(0, y, x);
        if (right > 0) visit(pixel, image.offset(0, source_y, right - 1), weight * (1 - later));
        if (right < image.width) visit(pixel, image.offset(0, source_y, right), weight * later);
      };
      if (bottom > 0) visit_row(bottom - 1, 1 - lower);
      if (bottom < image.height) visit_row(bottom, lower);
    }
  }
}

template <bool Transposed>
void interpolate(const Warp& warp, ConstImage from, Image to) {
  std::fill_n(to.data, to.height * to.width * to.pixel_stride, Real{0});
  const auto with_channels = [&](auto channels) {
    for_each_source(warp, to, [=](Index pixel, Index source, Real weight) {
      const Real* const in = from.data + (Transposed ? pixel : source);
      Real* const out = to.data + (Transposed ? source : pixel);
      for (Index c = 0; c < channels; ++c) out[c] += weight * in[c];
    });
  };
  // For grey and colour images, a loop of unknown length would cost more than its arithmetic.
  if (to.channels == 1) return with_channels(std::integral_constant<Index, 1>{});
  if (to.channels == 3) return with_channels(std::integral_constant<Index, 3>{});
  with_channels(to.channels);
}

}  // namespace

void drop(ConstBlock from, Key key, double rate, Block to) {
  const auto threshold = static_cast<std::uint32_t>(rate * 0x1p32);
  const auto scale = static_cast<Real>(1 / (1 - rate));
  if (from.stride == from.columns) {  // one long row vectorises better than many pixels
    from = {from.data, 1, from.rows * from.columns, 0};
  }
  const Index columns = padded(from.columns);
  for (Index r = 0; r < from.rows; ++r) {
    const Real* BRISKNET_RESTRICT const in = from.row(r);
    Real* BRISKNET_RESTRICT const out = to.row(r);
    auto element = static_cast<std::uint32_t>(r * from.columns);
    for (Index c = 0; c < columns; ++c, ++element) {
      out[c] = in[c] * (key.element(element) >= threshold ? scale : 0);
    }
  }
}

void Motion::apply(ConstImage from, Image to) const {
  const Index pitch = to.pixel_stride;
  // The range of x whose source lies inside the image.
  const Index lowest = x_step > 0 ? -x_start : x_start - to.width + 1;
  const Index begin = std::clamp<Index>(lowest, 0, to.width);
  const Index end = std::clamp<Index>(lowest + to.width, 0, to.width);

  for (Index y = 0; y < to.height; ++y) {
    std::fill_n(to.pixel(y, 0), to.width * pitch, Real{0});
    const Index source_y = y * y_step + y_start;
    if (source_y < 0 || source_y >= from.height || begin == end) continue;
    const Real* const in = from.pixel(source_y, begin * x_step + x_start);
    Real* const out = to.pixel(y, begin);
    if (x_step > 0) {
      std::copy_n(in, (end - begin) * pitch, out);
      continue;
    }
    for (Index c = 0; c < to.channels; ++c) {
      for (Index x = 0; x < end - begin; ++x) out[x * pitch + c] = in[c - x * pitch];
    }
  }
}

void Erasure::apply(ConstImage from, Image to) const {
  std::copy_n(from.data, to.height * to.width * to.pixel_stride, to.data);
  for (Index y = top; y < top + size.height; ++y)
    std::fill_n(to.pixel(y, left), size.width * to.pixel_stride, Real{0});
}

void Warp::apply(ConstImage from, Image to) const { interpolate<false>(*this, from, to); }
void Warp::apply_transposed(ConstImage from, Image to) const { interpolate<true>(*this, from, to); }

}  // namespace brisknet::BRISKNET_VARIANT
