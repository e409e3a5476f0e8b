#pragma once

#include <type_traits>

#include "kernels/block.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// One example. A row of features is 1 x 1 x features, and a signal 1 x length x channels.
struct ImageShape {
  Index height = 1;
  Index width = 1;
  Index channels = 1;

  [[nodiscard]] Index pixels() const { return height * width; }
  [[nodiscard]] Index size() const { return pixels() * channels; }
  bool operator==(const ImageShape&) const = default;
};

struct Extent {
  Index height = 1;
  Index width = 1;
  bool operator==(const Extent&) const = default;
};

struct Padding {
  Index top = 0;
  Index left = 0;
  Index bottom = 0;
  Index right = 0;
  bool operator==(const Padding&) const = default;
};

/// A rectangle that slides over an image.
struct Window {
  Extent size{};
  Extent stride{};
  Padding padding{};
  Extent dilation{};  ///< the distance between neighbouring cells

  [[nodiscard]] Extent span() const {
    return {(size.height - 1) * dilation.height + 1, (size.width - 1) * dilation.width + 1};
  }
  [[nodiscard]] bool is_dilated() const { return span() != size; }
};

/// The first of some images of one size, with channels last.
template <typename Value>
struct ImageOf {
  Value* data = nullptr;
  Index height = 0;
  Index width = 0;
  Index channels = 0;
  Index pixel_stride = 0;
  Index image_stride = 0;

  /// Images that follow one another with no gap.
  static ImageOf dense(Value* data, Extent size, Index channels, Index pixel_stride) {
    return {data,     size.height,  size.width,
            channels, pixel_stride, size.height * size.width * pixel_stride};
  }

  [[nodiscard]] Index offset(Index image, Index y, Index x) const {
    return image * image_stride + (y * width + x) * pixel_stride;
  }
  [[nodiscard]] Value* pixel(Index y, Index x) const { return data + offset(0, y, x); }
  /// The same layout somewhere else.
  [[nodiscard]] ImageOf at(Value* place) const {
    return {place, height, width, channels, pixel_stride, image_stride};
  }
  /// `first` must be a multiple of `lanes`.
  [[nodiscard]] ImageOf middle_channels(Index first, Index count) const {
    return {data + first, height, width, count, pixel_stride, image_stride};
  }
  /// Some rows of the first image.
  [[nodiscard]] ImageOf middle_rows(Index first, Index count) const {
    return {pixel(first, 0), count,        width,
            channels,        pixel_stride, image_stride - offset(0, first, 0)};
  }
  /// The image `index` places further on.
  [[nodiscard]] ImageOf operator[](Index index) const { return at(data + index * image_stride); }
  /// A row per pixel of `count` images, which must be dense and padded to whole vectors.
  [[nodiscard]] BlockOf<Value> pixels(Index count) const {
    return {data, count * height * width, channels, pixel_stride};
  }
  operator ImageOf<const Value>() const
    requires(!std::is_const_v<Value>)
  {
    return {data, height, width, channels, pixel_stride, image_stride};
  }
};

using Image = ImageOf<Real>;
using ConstImage = ImageOf<const Real>;

/// Copies images into larger ones, surrounded by zeros, as operands of a product. `to` has the same
/// pixel stride or no gaps between pixels, and up to a vector after it is overwritten.
void pad_images(ConstImage from, Index count, Index top, Index left, Image to);
/// Takes the middle back out.
void crop_images(ConstImage from, Index count, Index top, Index left, Image to);

}  // namespace brisknet::BRISKNET_VARIANT
