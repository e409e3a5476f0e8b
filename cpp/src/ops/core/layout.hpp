#pragma once

#include "brisknet/graph.hpp"
#include "kernels/block.hpp"
#include "kernels/image.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// A shape with 1 for each axis that it lacks, and with `length` for a free length.
inline ImageShape as_image(const Shape& shape, Index length = 1) {
  const std::size_t axes = shape.size();
  if (has_free_length(shape)) return {1, length, axes > 1 ? shape.back() : 1};
  return {axes > 2 ? shape[axes - 3] : 1, axes > 1 ? shape[axes - 2] : 1, shape.back()};
}

/// How examples lie in memory, as lines that are padded to whole vectors. A flat example is one
/// line. Otherwise each pixel is a line, so that kernels can take its channels as whole vectors.
struct Layout {
  ImageShape shape;
  bool per_pixel = false;
  /// For sequences of free lengths, their class in `Lengths`. Then each step is a line, the rows'
  /// steps follow one another with no gap, and the shape's width is the most that there is room
  /// for.
  Index lengths = absent;

  [[nodiscard]] bool ragged() const { return lengths != absent; }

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
  [[nodiscard]] Layout with_one_line() const {
    return lines() == 1 || ragged() ? *this : Layout{shape, false};
  }
  [[nodiscard]] Layout with_pixel_lines() const { return {shape, true, lengths}; }
  [[nodiscard]] Layout with_channel_columns() const {
    return shape.pixels() == 1 ? *this : with_pixel_lines();
  }

  /// The layout of a result that has the same pixels and other channels.
  [[nodiscard]] Layout with_channels(Index channels) const {
    return {{shape.height, shape.width, channels}, shape.pixels() > 1, lengths};
  }
};

}  // namespace brisknet::BRISKNET_VARIANT
