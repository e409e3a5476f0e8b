// Convolution of a few images at a time, without bias in the backward pass and without activation.
#pragma once

#include <memory>
#include <vector>

#include "kernels/image.hpp"
#include "kernels/scratch.hpp"

namespace brisknet::BRISKNET_VARIANT {

struct ConvolutionShape {
  ImageShape input;
  Index input_pixel_stride;
  ImageShape output;
  Window window;
  bool needs_input_delta;
  Index groups = 1;  ///< of channels, each with filters of its own

  /// The layout of the input within its zeros, with no gaps between pixels.
  [[nodiscard]] Image padded_input(Real* data) const {
    const Padding& padding = window.padding;
    return Image::dense(
        data,
        {input.height + padding.top + padding.bottom, input.width + padding.left + padding.right},
        input.channels, input.channels);
  }
  /// The weights of one filter.
  [[nodiscard]] Index taps() const {
    return window.size.height * window.size.width * (input.channels / groups);
  }
  [[nodiscard]] bool is_depthwise() const {
    return groups > 1 && groups == input.channels && groups == output.channels;
  }
  /// Whether the input's pixels are whole vectors, as the output's always are.
  [[nodiscard]] bool has_vector_pixels() const { return input_pixel_stride % lanes == 0; }
};

/// Weights are a block of taps x filters.
struct Filters {
  ConstBlock weights;
  const Real* bias;
  const Real* derived;  ///< what `derive` made of the weights
  /// Without groups, a forward pass may make only the channels of its output, from this filter on.
  /// `weights` and `bias` then start there, and `derived` is still that of all the filters.
  Index first = 0;
};

/// What a forward pass reads and writes: some whole images, or some rows of one.
struct Band {
  ConstImage input;  ///< only the rows that the output's windows reach
  Index top;         ///< the rows of zeros above them
  Image output;
  Index count = 1;  ///< of images
};

/// Copies a band's input between zeros, into as many rows of `to` as its windows reach.
Image pad_band(const Band& band, const Window& window, Image to);

/// One call of the backward pass, among those that add up to one weight gradient.
struct GradientSum {
  Block weights;  ///< null if the weights do not learn
  bool accumulate;
  bool first;  ///< `scratch` must be left alone from the first call to the last
  bool last;

  /// For a kernel that adds to `weights` in each call: whether they hold a sum already.
  [[nodiscard]] bool has_begun() const { return accumulate || !first; }
};

/// A way to convolve. It holds only tables that follow from the shape.
class ConvolutionKernel {
 public:
  explicit ConvolutionKernel(const ConvolutionShape& shape) : shape_(shape) {}
  virtual ~ConvolutionKernel() = default;

  /// The most images that one call takes: enough to reuse the weights, few enough for the cache.
  [[nodiscard]] virtual Index most_images() const = 0;
  [[nodiscard]] virtual Index scratch_size() const = 0;
  [[nodiscard]] virtual Index derived_size() const = 0;

  /// Does part `index` of `count` of the rearranging that the weights need after each change.
  /// `derived` starts as zeros.
  virtual void derive(const Filters& filters, Real* derived, Index index, Index count) const = 0;
  /// A band may start at any multiple of this many rows of the output. If it is 0, only whole
  /// images will do. The bits do not depend on the bands.
  [[nodiscard]] virtual Index band_unit() const = 0;
  virtual void forward_band(const Band& band, const Filters& filters, bool relu,
                            Scratch scratch) const = 0;
  void forward(ConstImage input, Index count, const Filters& filters, bool relu, Image output,
               Scratch scratch) const {
    forward_band({input, shape_.window.padding.top, output, count}, filters, relu, scratch);
  }
  /// `input_delta` is null unless the shape needs it, and may be null even so. It may be the
  /// same memory as `input`.
  virtual void backward(ConstImage input, ConstImage delta, Index count, const Filters& filters,
                        const GradientSum& sum, Image input_delta, Scratch scratch) const = 0;

 protected:
  ConvolutionShape shape_;
};

/// A kind of kernel, and the shapes that it is meant for.
struct ConvolutionMethod {
  bool (*supports)(const ConvolutionShape& shape);
  std::unique_ptr<ConvolutionKernel> (*make)(const ConvolutionShape& shape);
};

extern const ConvolutionMethod depthwise_convolution;
extern const ConvolutionMethod grouped_convolution;
extern const ConvolutionMethod pointwise_convolution;
extern const ConvolutionMethod winograd_convolution;
extern const ConvolutionMethod direct_convolution;

/// The fastest method that supports a shape.
const ConvolutionMethod& choose_convolution(const ConvolutionShape& shape);

template <typename Kernel>
std::unique_ptr<ConvolutionKernel> make_kernel(const ConvolutionShape& shape) {
  return std::make_unique<Kernel>(shape);
}

/// Where the window of each output pixel starts, in `images` images that are laid out as `input`.
std::vector<Index> window_corners(const ConvolutionShape& shape, ConstImage input, Index images);

}  // namespace brisknet::BRISKNET_VARIANT
