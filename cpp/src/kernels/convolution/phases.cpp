#include "kernels/convolution/phases.hpp"

#include <algorithm>

namespace brisknet::BRISKNET_VARIANT {
namespace {

/// The phase of the input pixel (first_y, first_x).
PhaseTables phase_of(const ConvolutionShape& shape, const PaddedDelta& delta, Index images,
                     Index first_y, Index first_x) {
  const auto [size, stride, padding, dilation] = shape.window;
  const ImageShape& input = shape.input;
  const Image input_delta =
      Image::dense(nullptr, {input.height, input.width}, input.channels, padded(input.channels));
  PhaseTables phase;
  for (Index i = 0; i < images; ++i) {
    for (Index y = first_y; y < input.height; y += stride.height) {
      for (Index x = first_x; x < input.width; x += stride.width) {
        phase.targets.push_back(input_delta.offset(i, y, x));
        phase.pixels.push_back(delta.layout.offset(i, (y + padding.top) / stride.height,
                                                   (x + padding.left) / stride.width));
      }
    }
  }
  // The window's last cell meets the earliest pixel of the delta.
  for (Index y = size.height - 1; y >= 0; --y) {
    for (Index x = size.width - 1; x >= 0; --x) {
      const Index up = y * dilation.height - (first_y + padding.top) % stride.height;
      const Index back = x * dilation.width - (first_x + padding.left) % stride.width;
      if (up % stride.height != 0 || back % stride.width != 0) continue;
      phase.cells.push_back(y * size.width + x);
      phase.offsets.push_back(delta.layout.offset(0, delta.reach.height - up / stride.height,
                                                  delta.reach.width - back / stride.width));
    }
  }
  return phase;
}

}  // namespace

Extent PaddedDelta::reach_of(const Window& window) {
  const Extent span = window.span();
  return {(span.height - 1) / window.stride.height, (span.width - 1) / window.stride.width};
}

PaddedDelta::PaddedDelta(const ConvolutionShape& shape, Extent margin, Index pixel_stride)
    : reach(margin) {
  const Window& window = shape.window;
  const Index last_y = (shape.input.height - 1 + window.padding.top) / window.stride.height;
  const Index last_x = (shape.input.width - 1 + window.padding.left) / window.stride.width;
  layout = Image::dense(nullptr,
                        {reach.height + std::max(shape.output.height, last_y + 1),
                         reach.width + std::max(shape.output.width, last_x + 1)},
                        shape.output.channels, pixel_stride);
}

std::vector<PhaseTables> phases_of(const ConvolutionShape& shape, const PaddedDelta& delta,
                                   Index images) {
  std::vector<PhaseTables> phases;
  for (Index y = 0; y < std::min(shape.window.stride.height, shape.input.height); ++y) {
    for (Index x = 0; x < std::min(shape.window.stride.width, shape.input.width); ++x)
      phases.push_back(phase_of(shape, delta, images, y, x));
  }
  return phases;
}

}  // namespace brisknet::BRISKNET_VARIANT
