#include "kernels/convolution/convolution.hpp"

#include <algorithm>

namespace brisknet::BRISKNET_VARIANT {

const ConvolutionMethod& choose_convolution(const ConvolutionShape& shape) {
  // The specialists come first.
  for (const ConvolutionMethod* const method : {&depthwise_convolution, &pointwise_convolution,
                                                &winograd_convolution, &direct_convolution}) {
    if (method->supports(shape)) return *method;
  }
  return grouped_convolution;  // it supports every shape
}

Image pad_band(const Band& band, const Window& window, Image to) {
  if (band.count == 1) {
    const Index reach = (band.output.height - 1) * window.stride.height + window.span().height;
    to.height = std::max(reach, band.top + band.input.height);
    to.image_stride = to.offset(0, to.height, 0);
  }
  pad_images(band.input, band.count, band.top, window.padding.left, to);
  return to;
}

std::vector<Index> window_corners(const ConvolutionShape& shape, ConstImage input, Index images) {
  const Extent stride = shape.window.stride;
  std::vector<Index> offsets;
  for (Index i = 0; i < images; ++i) {
    for (Index y = 0; y < shape.output.height; ++y) {
      for (Index x = 0; x < shape.output.width; ++x)
        offsets.push_back(input.offset(i, y * stride.height, x * stride.width));
    }
  }
  return offsets;
}

}  // namespace brisknet::BRISKNET_VARIANT
