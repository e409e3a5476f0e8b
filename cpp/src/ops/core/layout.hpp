#pragma once

#include "brisknet/graph.hpp"
#include "kernels/block.hpp"
#include "kernels/image.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// A shape with 1 for each axis that it lacks.
inline ImageShape as_image(const Shape& shape) {
  const std::size_t axes = shape.size();
  return {axes > 2 ? shape[axes - 3] : 1, axes > 1 ? shape[axes - 2] : 1, shape.back()};
}

/// How examples lie in memory, as lines that are padded to whole vectors. A flat example is one
/// line. Otherwise each pixel is a line, so that kernels can take its channels as whole vectors.
struct Layout {
  ImageShape shape;
  bool per_pixel = false;

  [[nodiscard]] Index lines() const { return per_pixel ? shape.pixels() : 1; }
  [[nodiscard]] Index width() const { return per_pixel ? shape.channels : shape.size(); }
  [[nodiscard]] Index stride() const { return per_pixel ? padded(width()) : stride_for(width()); }
  [[nodiscard]] Index example_size() const { return lines() * stride(); }
  [[nodiscard]] Index pixel_stride() const { return per_pixel ? stride() : shape.channels; }

  [[nodiscard]] Block block(Real* data, Index examples) const {
    return {data, examples * lines(), width(), stride()};
  }
  template <typename Value>
  [[nodiscard]] ImageOf<Value> image(Value* data) const {
    return {data, shape.height, shape.width, shape.channels, pixel_stride(), example_size()};
  }

  // The nearest layout that has...
  [[nodiscard]] Layout with_one_line() const { return lines() == 1 ? *this : Layout{shape, false}; }
  [[nodiscard]] Layout with_pixel_lines() const { return {shape, true}; }
  [[nodiscard]] Layout with_channel_columns() const {
    return shape.pixels() == 1 ? *this : with_pixel_lines();
  }

  /// The layout of a result that has the same pixels and other channels.
  [[nodiscard]] Layout with_channels(Index channels) const {
    return {{shape.height, shape.width, channels}, shape.pixels() > 1};
  }
};

}  // namespace brisknet::BRISKNET_VARIANT
