// The node that turns an int8 layer's input into bytes. An int8 layer before it takes it over.
#pragma once

#include <algorithm>
#include <optional>

#include "kernels/quantization.hpp"
#include "ops/core/fusion.hpp"

#if defined(BRISKNET_INT8)
namespace brisknet::BRISKNET_VARIANT {

/// The parameters of an int8 layer. The first two are what a LinearNode folds a BatchNorm into.
enum Int8Parameter : std::uint8_t { unit_scale, unit_bias, integers, input_scale, input_offset };

/// For a dense layer, it writes a line of bytes for each line of its input. For a convolution, it
/// writes each image as one line, within its padding and with no gaps between its pixels.
class QuantizerNode final : public Node, public InPlaceReading {
 public:
  QuantizerNode(const Site& site, const std::optional<Padding>& padding);

  [[nodiscard]] Tasks tasks() const override;
  void forward(const Work& work) const override;
  void backward(const Work& /*work*/) const override {}
  InPlaceInput& in_place_input() override { return in_place_; }

  /// The layout of the images of bytes.
  [[nodiscard]] ImageOf<Byte> padded_images(Real* data) const;
  [[nodiscard]] bool writes_images() const { return padding_.has_value(); }

  // An int8 layer that has absorbed this node calls these with its own `work` and constants.

  void prepare(const Real* weights, Real* constants) const;
  /// Fills the padding of each row of `work` with the bytes that stand for zero.
  void write_padding(const Work& work, const Real* constants) const;
  /// Converts some columns of some of the input's lines in `work`. `values` starts at the first of
  /// each. A few columns may spill into the start of the next line, so write column 0 last.
  template <typename Values>
  void write(const Work& work, const Real* constants, Range lines, Range columns,
             const Values& values) const {
    const ColumnScales scales = scales_in(constants).from(columns.first);
    if (!padding_) {
      const Block all = work.output();
      Byte* const to = reinterpret_cast<Byte*>(all.row(lines.first)) + columns.first;
      return quantize(values, 0, scales, {to, lines.count, columns.count, 4 * all.stride});
    }
    const ImageOf<Byte> images = padded_images(work.output().data);
    const auto [height, width, channels] = input().shape;
    // Pixels are adjacent along a row, or through the whole image if its sides have no padding.
    const Index run = images.width == width ? height * width : width;
    Index image = lines.first / (height * width);
    Index y = lines.first / width % height;
    Index x = lines.first % width;
    for (Index done = 0; done < lines.count; x = 0) {
      const Index count = std::min(lines.count - done, run - (run == width ? x : y * width + x));
      Byte* const to = images[image].pixel(padding_->top + y, padding_->left + x) + columns.first;
      quantize(values, done, scales, {to, count, columns.count, channels});
      done += count;
      y = run == width && y + 1 < height ? y + 1 : 0;
      image += y == 0 ? 1 : 0;
    }
  }

 private:
  /// Whether the input is flat images, whose rows of pixels are converted each as a whole.
  [[nodiscard]] bool reads_image_rows() const { return padding_ && !input().per_pixel; }
  [[nodiscard]] ColumnScales scales_in(const Real* constants) const {
    return {constants, constants + padded(columns_)};
  }

  InPlaceInput in_place_;
  std::optional<Padding> padding_;
  Index columns_;    // that are converted together
  Index zeros_ = 0;  // among the constants, a row of padding
};

}  // namespace brisknet::BRISKNET_VARIANT
#endif
