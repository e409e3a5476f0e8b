// Convolution as a product whose left operand is read straight from zero-padded images, through
// one table of pixel offsets and one of tap offsets. The weight gradient swaps the two tables.
#include <algorithm>
#include <vector>

#include "kernels/convolution.hpp"
#include "kernels/product.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

/// Under a stride, each input pixel is met by only some taps. Pixels that share their taps form a
/// phase, and a phase's input gradient is one product over the padded delta.
struct Phase {
  std::vector<Index> pixels;   ///< in the padded delta
  std::vector<Index> targets;  ///< in the input delta
  std::vector<Index> taps;     ///< in the padded delta, for each cell and filter
  std::vector<Index> cells;    ///< of the window
  Index derived_offset = 0;    ///< of these cells' weights, as (cells * filters) x channels
};

class Direct final : public ConvolutionKernel {
 public:
  explicit Direct(const ConvolutionShape& shape)
      : shape_(shape), group_(std::clamp<Index>(192 / shape.output.pixels(), 1, 16)) {
    const Padding& padding = shape.window.padding;
    padded_input_ = Image::dense(nullptr,
                                 {shape.input.height + padding.top + padding.bottom,
                                  shape.input.width + padding.left + padding.right},
                                 shape.input.channels, shape.input_pixel_stride);
    index_input();
    if (shape.needs_input_delta) index_delta();
  }

  [[nodiscard]] Index group() const override { return group_; }
  [[nodiscard]] Index derived_size() const override { return derived_size_; }
  [[nodiscard]] Index scratch_size() const override {
    const Index phase_result = shape_.input.pixels() * padded(shape_.input.channels);
    return group_ *
           std::max(padded_input_.image_stride,
                    shape_.needs_input_delta ? padded_delta_.image_stride + phase_result : 0);
  }

  void derive(ConstBlock weights, Real* derived, Index index, Index /*count*/) const override {
    if (index > 0) return;  // too little to share
    const Index channels = shape_.input.channels;
    for (const Phase& phase : phases_) {
      Real* to = derived + phase.derived_offset;
      for (const Index cell : phase.cells) {
        transpose(weights.middle_rows(cell * channels, channels), to, padded(channels));
        to += weights.columns * padded(channels);
      }
    }
  }

  void forward(ConstImage input, Index count, const Filters& filters, bool relu, Image output,
               Real* scratch) const override {
    product(Indexed{pad(input, count, scratch), pixels_.data(), taps_.data()}, {filters.weights},
            output.pixels(count), {.bias = filters.bias, .relu = relu});
  }

  void backward(ConstImage input, ConstImage delta, Index count, const Filters& filters,
                const GradientSum& sum, Image input_delta, Real* scratch) const override {
    if (sum.weights.data != nullptr) {
      product(Indexed{pad(input, count, scratch), taps_.data(), pixels_.data()},
              {delta.pixels(count)}, sum.weights, {.accumulate = sum.accumulate || !sum.first});
    }
    if (input_delta.data == nullptr) return;

    Image padded_delta = padded_delta_;
    padded_delta.data = scratch;
    pad_images(delta, count, reach_.height, reach_.width, padded_delta);
    for (const Phase& phase : phases_) {
      const Index rows = std::ssize(phase.pixels) / group_ * count;
      const bool in_place = phase.pixels.size() == std::size_t(group_ * shape_.input.pixels());
      const Block result{in_place ? input_delta.data : padded_delta[group_].data, rows,
                         input_delta.channels, input_delta.pixel_stride};
      if (phase.taps.empty()) {
        fill(result, 0);
      } else {
        const ConstBlock weights{filters.derived + phase.derived_offset, std::ssize(phase.taps),
                                 result.columns, result.stride};
        product(Indexed{scratch, phase.pixels.data(), phase.taps.data()}, {weights}, result);
      }
      for (Index r = 0; r < rows && !in_place; ++r) {
        std::copy_n(result.row(r), result.stride, input_delta.data + phase.targets[r]);
      }
    }
  }

 private:
  static Index offset(const Image& layout, Index image, Index y, Index x) {
    return image * layout.image_stride + (y * layout.width + x) * layout.pixel_stride;
  }

  const Real* pad(ConstImage input, Index count, Real* scratch) const {
    Image to = padded_input_;
    to.data = scratch;
    pad_images(input, count, shape_.window.padding.top, shape_.window.padding.left, to);
    return scratch;
  }

  void index_input() {
    const Window& window = shape_.window;
    for (Index i = 0; i < group_; ++i) {
      for (Index y = 0; y < shape_.output.height; ++y) {
        for (Index x = 0; x < shape_.output.width; ++x) {
          pixels_.push_back(
              offset(padded_input_, i, y * window.stride.height, x * window.stride.width));
        }
      }
    }
    for (Index y = 0; y < window.size.height; ++y) {
      for (Index x = 0; x < window.size.width; ++x) {
        for (Index c = 0; c < shape_.input.channels; ++c) {
          taps_.push_back(offset(padded_input_, 0, y, x) + c);
        }
      }
    }
  }

  void index_delta() {
    const auto [size, stride, padding] = shape_.window;
    const Shape& input = shape_.input;
    reach_ = {(size.height - 1) / stride.height, (size.width - 1) / stride.width};
    const Extent covered{
        std::max(shape_.output.height, (input.height - 1 + padding.top) / stride.height + 1),
        std::max(shape_.output.width, (input.width - 1 + padding.left) / stride.width + 1)};
    padded_delta_ =
        Image::dense(nullptr, {reach_.height + covered.height, reach_.width + covered.width},
                     shape_.output.channels, padded(shape_.output.channels));
    for (Index y = 0; y < std::min(stride.height, input.height); ++y) {
      for (Index x = 0; x < std::min(stride.width, input.width); ++x) {
        phases_.push_back(phase_from(y, x));
        derived_size_ += std::ssize(phases_.back().taps) * padded(input.channels);
      }
    }
  }

  /// The phase of the input pixel (first_y, first_x).
  [[nodiscard]] Phase phase_from(Index first_y, Index first_x) const {
    const auto [size, stride, padding] = shape_.window;
    const Shape& input = shape_.input;
    const Image input_delta =
        Image::dense(nullptr, {input.height, input.width}, input.channels, padded(input.channels));
    Phase phase;
    phase.derived_offset = derived_size_;
    for (Index i = 0; i < group_; ++i) {
      for (Index y = first_y; y < input.height; y += stride.height) {
        for (Index x = first_x; x < input.width; x += stride.width) {
          phase.targets.push_back(offset(input_delta, i, y, x));
          phase.pixels.push_back(offset(padded_delta_, i,
                                        (y + padding.top) / stride.height + reach_.height,
                                        (x + padding.left) / stride.width + reach_.width));
        }
      }
    }
    for (Index y = (first_y + padding.top) % stride.height; y < size.height; y += stride.height) {
      for (Index x = (first_x + padding.left) % stride.width; x < size.width; x += stride.width) {
        phase.cells.push_back(y * size.width + x);
        for (Index f = 0; f < shape_.output.channels; ++f) {
          phase.taps.push_back(f - offset(padded_delta_, 0, y / stride.height, x / stride.width));
        }
      }
    }
    return phase;
  }

  ConvolutionShape shape_;
  Index group_;
  Image padded_input_;  // layouts only: their data is in each thread's scratch
  Image padded_delta_;
  Extent reach_;  // how far above and to the left a pixel's taps reach in the delta
  std::vector<Index> pixels_;
  std::vector<Index> taps_;
  std::vector<Phase> phases_;
  Index derived_size_ = 0;
};

}  // namespace

std::unique_ptr<ConvolutionKernel> direct_convolution(const ConvolutionShape& shape) {
  return std::make_unique<Direct>(shape);
}

}  // namespace brisknet::BRISKNET_VARIANT
