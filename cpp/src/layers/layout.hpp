#pragma once

#include "brisknet/layers.hpp"
#include "kernels/block.hpp"
#include "kernels/image.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// How examples lie in memory. A flat example is one padded line. Otherwise each pixel is a line,
/// so that kernels can take its channels as whole vectors.
struct Layout {
  Shape shape;
  bool per_pixel = false;

  [[nodiscard]] Index lines() const { return per_pixel ? shape.pixels() : 1; }
  [[nodiscard]] Index width() const { return per_pixel ? shape.channels : shape.size(); }
  [[nodiscard]] Index stride() const { return per_pixel ? padded(width()) : stride_for(width()); }
  [[nodiscard]] Index example_size() const { return lines() * stride(); }
  [[nodiscard]] Index pixel_stride() const { return per_pixel ? stride() : shape.channels; }

  [[nodiscard]] Block block(Real* data, Index examples) const {
    return {data, examples * lines(), width(), stride()};
  }
  [[nodiscard]] Image image(Real* data) const {
    return {data, shape.height, shape.width, shape.channels, pixel_stride(), example_size()};
  }

  // The nearest layout that has...
  [[nodiscard]] Layout with_one_line() const { return lines() == 1 ? *this : Layout{shape, false}; }
  [[nodiscard]] Layout with_pixel_lines() const { return {shape, true}; }
  [[nodiscard]] Layout with_channel_columns() const {
    return shape.pixels() == 1 ? *this : with_pixel_lines();
  }
};

}  // namespace brisknet::BRISKNET_VARIANT
