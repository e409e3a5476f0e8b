// A depthwise convolution has one filter for each channel, so a vector of channels needs no matrix
// product. The forward pass and both gradients are one loop, with other tables of offsets. For the
// usual windows the forward pass has a loop of its own, which needs no padded copy of the image.
#include <algorithm>
#include <array>
#include <span>
#include <utility>
#include <vector>

#include "kernels/convolution/convolution.hpp"
#include "kernels/convolution/phases.hpp"
#include "kernels/product/product.hpp"
#include "simd/bfloat16.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

/// result[targets[i]] = the sum over k of left(i, k) * right.row(k), for each channel.
struct ChannelProduct {
  Indexed left;
  ConstBlock right;
  Real* result;
  const Index* targets;
  Epilogue epilogue{};
};

/// Enough sums to hide their latency, and as many as the gradient of a 3 x 3 window has.
constexpr int most_channel_sums = 9;

BRISKNET_INLINE void finish_channels(Vec sum, const Epilogue& epilogue, Real* to) {
  const Vec total = epilogue.accumulate ? load(to) + sum : sum;
  store(to, epilogue.relu ? max(total, 0) : total);
}

template <int Rows>
void multiply_channel_tiles(const ChannelProduct& operands, Index first, Index tiles) {
  const auto [left, right, result, targets, epilogue] = operands;
  for (Index row = first; row < first + tiles * Rows; row += Rows) {
    for (Index c = 0; c < right.columns; c += lanes) {
      const Vec start = epilogue.bias == nullptr ? Vec(0) : load(epilogue.bias + c);
      Vec sums[Rows];
      const Real* rows[Rows];
      BRISKNET_UNROLL
      for (int r = 0; r < Rows; ++r) {
        sums[r] = start;
        rows[r] = left.row(row + r) + c;
        conceal(rows[r]);
      }
      for (Index k = 0; k < right.rows; ++k) {
        const Vec factor = operand(load(right.row(k) + c));
        const Index offset = left.offset(k);
        BRISKNET_UNROLL
        for (int r = 0; r < Rows; ++r) sums[r] = fma(load(rows[r] + offset), factor, sums[r]);
      }
      BRISKNET_UNROLL
      for (int r = 0; r < Rows; ++r)
        finish_channels(sums[r], epilogue, result + targets[row + r] + c);
    }
  }
}

void multiply_channels(const ChannelProduct& operands, Index rows) {
  static constexpr auto tiles_of_height = []<int... Row>(std::integer_sequence<int, Row...>) {
    return std::array{&multiply_channel_tiles<Row + 1>...};
  }(std::make_integer_sequence<int, most_channel_sums>{});
  // Tiles differ by at most one row, as those of `product` do.
  const Index tiles = ceil_div(rows, most_channel_sums);
  const Index short_rows = rows / tiles;
  const Index tall_tiles = rows - tiles * short_rows;
  if (tall_tiles > 0) tiles_of_height[short_rows](operands, 0, tall_tiles);
  tiles_of_height[short_rows - 1](operands, tall_tiles * (short_rows + 1), tiles - tall_tiles);
}

/// One row of the output, and the rows of its windows that lie within the input.
struct OutputRow {
  ConstImage input;    // only those rows
  ConstBlock weights;  // from the first of them on
  Index left_padding;
  Block result;  // a row for each pixel
  const Real* bias;
  bool relu;
};

/// Adds one row of the windows of `Pixels` neighbouring pixels, from the input's column `start` on.
/// Each cell that the windows share is loaded only once.
template <int Width, int Stride, int Pixels>
BRISKNET_INLINE void add_window_row(const OutputRow& row, Index y, Index start, Index c,
                                    Vec (&sums)[Pixels]) {
  constexpr int span = (Pixels - 1) * Stride + Width;
  const ConstImage& input = row.input;
  Vec factors[Width];
  BRISKNET_UNROLL
  for (int k = 0; k < Width; ++k) factors[k] = operand(load(row.weights.row(y * Width + k) + c));
  Index at = input.offset(0, y, start) + c;
  BRISKNET_UNROLL
  for (int x = 0; x < span; ++x, at += input.pixel_stride) {
    // The padding is narrower than a window, so only the cells near either end can be in it.
    if (x < Width - 1 && start + x < 0) continue;
    if (x > span - Width && start + x >= input.width) continue;
    const Vec cell = operand(load(input.data + at));
    BRISKNET_UNROLL
    for (int k = 0; k < Width; ++k) {
      const int pixel = (x - k) / Stride;
      if (x >= k && (x - k) % Stride == 0 && pixel < Pixels)
        sums[pixel] = fma(cell, factors[k], sums[pixel]);
    }
  }
}

template <int Width, int Stride, int Pixels>
BRISKNET_INLINE void convolve_pixels(const OutputRow& row, Index first) {
  const Index start = first * Stride - row.left_padding;
  for (Index c = 0; c < row.result.columns; c += lanes) {
    Vec sums[Pixels];
    BRISKNET_UNROLL
    for (Vec& sum : sums) sum = load(row.bias + c);
    for (Index y = 0; y < row.input.height; ++y)
      add_window_row<Width, Stride>(row, y, start, c, sums);
    BRISKNET_UNROLL
    for (int i = 0; i < Pixels; ++i)
      store(row.result.row(first + i) + c, row.relu ? max(sums[i], 0) : sums[i]);
  }
}

/// Covers a row with tiles of `Pixels`, and what is left with ever smaller ones.
template <int Width, int Stride, int Pixels = 8>
void convolve_row(const OutputRow& given, Index first) {
  const OutputRow row = given;  // or each store would make the compiler read it again
  for (; first + Pixels <= row.result.rows; first += Pixels)
    convolve_pixels<Width, Stride, Pixels>(row, first);
  if constexpr (Pixels > 1) {
    if (first < row.result.rows) convolve_row<Width, Stride, Pixels / 2>(given, first);
  }
}

using RowFunction = void (*)(const OutputRow&, Index);

/// Null if the window is not among the usual ones.
RowFunction row_function(const Window& window) {
  const Index width = window.size.width, stride = window.stride.width;
  if (window.is_dilated() || stride > 2 ||
      std::max(window.padding.left, window.padding.right) >= width ||
      std::max(window.padding.top, window.padding.bottom) >= window.size.height) {
    return nullptr;
  }
  if (width == 3) return stride == 1 ? convolve_row<3, 1> : convolve_row<3, 2>;
  if (width == 5) return stride == 1 ? convolve_row<5, 1> : convolve_row<5, 2>;
  return nullptr;
}

std::vector<Index> multiples_of(Index step, Index count) {
  std::vector<Index> multiples(count);
  for (Index i = 0; i < count; ++i) multiples[i] = i * step;
  return multiples;
}

class Depthwise final : public ConvolutionKernel {
 public:
  explicit Depthwise(const ConvolutionShape& shape)
      : ConvolutionKernel(shape),
        pitch_(padded(shape.input.channels)),
        input_(with_pitch(shape.padded_input(nullptr), pitch_)),
        delta_(shape, PaddedDelta::reach_of(shape.window), pitch_),
        corners_(window_corners(shape, input_, 1)),
        output_pixels_(multiples_of(pitch_, shape.output.pixels())),
        weight_rows_(multiples_of(stride_for(pitch_), shape.taps())),
        convolve_row_(row_function(shape.window)) {
    const Window& window = shape.window;
    for (Index y = 0; y < window.size.height; ++y) {
      for (Index x = 0; x < window.size.width; ++x)
        cells_.push_back(input_.offset(0, y * window.dilation.height, x * window.dilation.width));
    }
    if (shape.needs_input_delta) phases_ = phases_of(shape, delta_, 1);
  }

  static bool supports(const ConvolutionShape& shape) {
    return shape.is_depthwise() && shape.has_vector_pixels();
  }

  [[nodiscard]] Index most_images() const override { return 1; }
  [[nodiscard]] Index derived_size() const override {
    return phases_.empty() ? 0 : shape_.taps() * pitch_;  // each cell is in one phase
  }
  [[nodiscard]] Index scratch_size() const override {
    return std::max(input_.image_stride, delta_.layout.image_stride) + lanes;
  }

  /// Lists the window's cells phase by phase.
  void derive(const Filters& filters, Real* derived, Index index, Index /*count*/) const override {
    if (index > 0) return;  // too little to share
    for (const PhaseTables& phase : phases_) {
      for (const Index cell : phase.cells)
        derived = std::copy_n(filters.weights.row(cell), pitch_, derived);
    }
  }

  [[nodiscard]] Index band_unit() const override { return 1; }

  void forward_band(const Band& band, const Filters& filters, bool relu,
                    Scratch scratch) const override {
    if (convolve_row_ != nullptr) {
      for (Index y = 0; y < band.output.height; ++y)
        convolve_row_(output_row(band, filters, relu, y), 0);
      return;
    }
    pad_band(band, shape_.window, input_.at(scratch.values));
    multiply_channels({{scratch.values, corners_.data(), cells_.data()},
                       filters.weights,
                       band.output.data,
                       output_pixels_.data(),
                       {.bias = filters.bias, .relu = relu}},
                      band.output.height * band.output.width);
  }

  void backward(ConstImage input, ConstImage delta, Index /*count*/, const Filters& filters,
                const GradientSum& sum, Image input_delta, Scratch scratch) const override {
    if (sum.weights.data != nullptr) {
      pad(input, scratch.values);
      multiply_channels({{scratch.values, cells_.data(), corners_.data()},
                         delta.pixels(1),
                         sum.weights.data,
                         weight_rows_.data(),
                         {.accumulate = sum.has_begun()}},
                        std::ssize(cells_));
    }
    if (input_delta.data == nullptr) return;
    delta_.fill(delta, 1, scratch.values);
    ConstBlock weights{filters.derived, 0, delta.channels, pitch_};
    for (const PhaseTables& phase : phases_) {
      weights = weights.middle_rows(weights.rows, std::ssize(phase.cells));
      multiply_channels({{scratch.values, phase.pixels.data(), phase.offsets.data()},
                         weights,
                         input_delta.data,
                         phase.targets.data()},
                        std::ssize(phase.pixels));
    }
  }

 private:
  static Image with_pitch(Image image, Index pitch) {
    return Image::dense(image.data, {image.height, image.width}, image.channels, pitch);
  }

  [[nodiscard]] OutputRow output_row(const Band& band, const Filters& filters, bool relu,
                                     Index y) const {
    ConstImage input = band.input;
    const Image output = band.output;
    const Window& window = shape_.window;
    const Index top = y * window.stride.height - band.top;
    const Index first = std::max<Index>(top, 0);
    input.data = input.pixel(first, 0);
    input.height = std::min(top + window.size.height, input.height) - first;
    return {input,
            filters.weights.middle_rows((first - top) * window.size.width,
                                        input.height * window.size.width),
            window.padding.left,
            output.pixels(1).middle_rows(y * output.width, output.width),
            filters.bias,
            relu};
  }

  void pad(ConstImage input, Real* to) const {
    pad_images(input, 1, shape_.window.padding.top, shape_.window.padding.left, input_.at(to));
  }

  Index pitch_;
  Image input_;  // the layout of the padded input
  PaddedDelta delta_;
  // The offsets of...
  std::vector<Index> corners_;  // each window in the padded input
  std::vector<Index> cells_;    // each cell within a window
  std::vector<Index> output_pixels_;
  std::vector<Index> weight_rows_;
  std::vector<PhaseTables> phases_;
  RowFunction convolve_row_;
};

}  // namespace

const ConvolutionMethod depthwise_convolution{Depthwise::supports, make_kernel<Depthwise>};

}  // namespace brisknet::BRISKNET_VARIANT
