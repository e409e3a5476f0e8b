// Convolution of a group of images, without bias in the backward pass and without activation.
#pragma once

#include <memory>

#include "kernels/image.hpp"
#include "kernels/scratch.hpp"

namespace brisknet::BRISKNET_VARIANT {

struct ConvolutionShape {
  ImageShape input;
  Index input_pixel_stride;
  ImageShape output;
  Window window;
  bool needs_input_delta;

  /// The layout of the input within its zeros, with no gaps between pixels.
  [[nodiscard]] Image padded_input(Real* data) const {
    const Padding& padding = window.padding;
    return Image::dense(
        data,
        {input.height + padding.top + padding.bottom, input.width + padding.left + padding.right},
        input.channels, input.channels);
  }
  [[nodiscard]] Index taps() const {
    return window.size.height * window.size.width * input.channels;
  }
};

/// Weights are a block of (height * width * input channels) x filters.
struct Filters {
  ConstBlock weights;
  const Real* bias;
  const Real* derived;  ///< what `derive` made of the weights
  /// A forward pass may make only the channels of its output, from this filter on. `weights` and
  /// `bias` then start there, and `derived` is still that of all the filters.
  Index first = 0;
};

/// One call of the backward pass, among those that add up to one weight gradient.
struct GradientSum {
  Block weights;  ///< null if the weights do not learn
  bool accumulate;
  bool first;  ///< `scratch` must be left alone from the first call to the last
  bool last;
};

/// A way to convolve. It holds only tables that follow from the shape.
class ConvolutionKernel {
 public:
  virtual ~ConvolutionKernel() = default;

  /// The most images that one call takes: enough to reuse the weights, few enough for the cache.
  [[nodiscard]] virtual Index group() const = 0;
  [[nodiscard]] virtual Index scratch_size() const = 0;
  [[nodiscard]] virtual Index derived_size() const = 0;

  /// Does part `index` of `count` of the rearranging that the weights need after each change.
  virtual void derive(const Filters& filters, Real* derived, Index index, Index count) const = 0;
  virtual void forward(ConstImage input, Index count, const Filters& filters, bool relu,
                       Image output, Scratch scratch) const = 0;
  /// `input_delta` may be null.
  virtual void backward(ConstImage input, ConstImage delta, Index count, const Filters& filters,
                        const GradientSum& sum, Image input_delta, Scratch scratch) const = 0;
};

std::unique_ptr<ConvolutionKernel> direct_convolution(const ConvolutionShape& shape);
/// Null where Winograd's method does not apply or would not pay.
std::unique_ptr<ConvolutionKernel> winograd_convolution(const ConvolutionShape& shape);

}  // namespace brisknet::BRISKNET_VARIANT
