#include "kernels/convolution/input_gradient.hpp"

#include <algorithm>
#include <utility>

#include "simd/vec.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

bool pays_side_by_side(const ConvolutionShape& shape) {
  const Index width = shape.window.size.width;
  const Index channels = shape.input.channels;
  return shape.window.stride == Extent{1, 1} &&
         4 * padded(width * channels) <= 3 * width * padded(channels);
}

}  // namespace

InputGradient::InputGradient(const ConvolutionShape& shape, Index group)
    : shape_(shape),
      group_(group),
      side_by_side_(pays_side_by_side(shape)),
      columns_(shape.input.channels * (side_by_side_ ? shape.window.size.width : 1)) {
  const auto [size, stride, padding] = shape.window;
  const ImageShape& input = shape.input;
  reach_ = {(size.height - 1) / stride.height, side_by_side_ ? 0 : (size.width - 1) / stride.width};
  const Extent covered{
      std::max(shape.output.height, (input.height - 1 + padding.top) / stride.height + 1),
      std::max(shape.output.width, (input.width - 1 + padding.left) / stride.width + 1)};
  padded_delta_ =
      Image::dense(nullptr, {reach_.height + covered.height, reach_.width + covered.width},
                   shape.output.channels, shape.output.channels);
  if (side_by_side_) {
    add_side_by_side();
    return;
  }
  for (Index y = 0; y < std::min(stride.height, input.height); ++y) {
    for (Index x = 0; x < std::min(stride.width, input.width); ++x) add_phase(y, x);
  }
}

/// The phase of the input pixel (first_y, first_x).
void InputGradient::add_phase(Index first_y, Index first_x) {
  const auto [size, stride, padding] = shape_.window;
  const ImageShape& input = shape_.input;
  const Image input_delta =
      Image::dense(nullptr, {input.height, input.width}, input.channels, padded(input.channels));
  std::vector<Index> pixels, targets, cells, cell_offsets;
  for (Index i = 0; i < group_; ++i) {
    for (Index y = first_y; y < input.height; y += stride.height) {
      for (Index x = first_x; x < input.width; x += stride.width) {
        targets.push_back(input_delta.offset(i, y, x));
        pixels.push_back(padded_delta_.offset(i, (y + padding.top) / stride.height,
                                              (x + padding.left) / stride.width));
      }
    }
  }
  for (Index up = 0; up <= reach_.height; ++up) {
    for (Index across = 0; across <= reach_.width; ++across) {
      const Index y =
          (first_y + padding.top) % stride.height + (reach_.height - up) * stride.height;
      const Index x =
          (first_x + padding.left) % stride.width + (reach_.width - across) * stride.width;
      if (y >= size.height || x >= size.width) continue;
      cells.push_back((y * size.width + x) * input.channels);
      cell_offsets.push_back(padded_delta_.offset(0, up, across));
    }
  }
  add(std::move(pixels), std::move(targets), std::move(cells), cell_offsets);
}

void InputGradient::add_side_by_side() {
  std::vector<Index> pixels, cells, cell_offsets;
  for (Index i = 0; i < group_; ++i) {
    for (Index y = 0; y < shape_.input.height; ++y) {
      for (Index x = 0; x < shape_.output.width; ++x) {
        pixels.push_back(padded_delta_.offset(i, y + shape_.window.padding.top, x));
      }
    }
  }
  for (Index up = 0; up <= reach_.height; ++up) {
    cells.push_back((reach_.height - up) * columns_);
    cell_offsets.push_back(padded_delta_.offset(0, up, 0));
  }
  add(std::move(pixels), {}, std::move(cells), cell_offsets);
}

void InputGradient::add(std::vector<Index> pixels, std::vector<Index> targets,
                        std::vector<Index> cells, const std::vector<Index>& cell_offsets) {
  std::vector<Index> taps;
  for (const Index offset : cell_offsets) {
    for (Index f = 0; f < shape_.output.channels; ++f) taps.push_back(offset + f);
  }
  const Index rows = std::ssize(pixels) / group_;
  const Index weights = std::ssize(taps) * padded(columns_);
  phases_.push_back({{std::move(pixels), std::move(taps), group_ * padded_delta_.image_stride},
                     rows,
                     std::move(targets),
                     std::move(cells),
                     std::exchange(derived_size_, derived_size_ + weights)});
}

Index InputGradient::scratch_size() const {
  Index most = 0;
  for (const Phase& phase : phases_) {
    most = std::max(
        most, group_ * phase.rows_per_image * padded(columns_) + phase.patches.scratch_size());
  }
  return padded(group_ * padded_delta_.image_stride) + most + lanes;
}

void InputGradient::derive(ConstBlock weights, Real* derived) const {
  for (const Phase& phase : phases_) {
    Real* to = derived + phase.derived_offset;
    for (const Index cell : phase.cells) {
      transpose(weights.middle_rows(cell, columns_), to, padded(columns_));
      to += weights.columns * padded(columns_);
    }
  }
}

void InputGradient::compute(ConstImage delta, Index count, const Real* derived, Image to,
                            Scratch scratch) const {
  const Image padded_delta = padded_delta_.at(scratch.values);
  pad_images(delta, count, reach_.height, reach_.width, padded_delta);
  const Index size = count * padded_delta.image_stride;

  for (const Phase& phase : phases_) {
    const Block apart{scratch.values + padded(size), count * phase.rows_per_image, columns_,
                      padded(columns_)};
    const bool in_place = !side_by_side_ && phase.rows_per_image == shape_.input.pixels();
    const Block result = in_place ? to.pixels(count) : apart;
    if (phase.cells.empty()) {
      fill(result, 0);
    } else {
      const ConstBlock weights{derived + phase.derived_offset,
                               std::ssize(phase.cells) * delta.channels, columns_, apart.stride};
      product(phase.patches.over(scratch.values, size, apart.row(apart.rows)), {weights}, result,
              scratch.packing);
    }
    if (side_by_side_) {
      sum_side_by_side(result, count, to);
    } else if (!in_place) {
      for_each_vector(result, [&](Index r, Index c) {
        store(to.data + phase.targets[r] + c, load(result.row(r) + c));
      });
    }
  }
}

void InputGradient::sum_side_by_side(ConstBlock products, Index count, Image to) const {
  const Index width = shape_.output.width;
  const Index next_tap = to.channels - products.stride;  // one pixel back, one tap on
  for (Index line = 0; line < count * to.height; ++line) {
    for (Index x = 0; x < to.width; ++x) {
      const Index source = x + shape_.window.padding.left;  // of the first tap
      const Index first = std::max<Index>(0, source - width + 1);
      const Index end = std::min(shape_.window.size.width, source + 1);
      for (Index c = 0; c < to.channels; c += lanes) {
        const Index at = (line * width + source) * products.stride + c;
        Vec total = 0;
        for (Index tap = first; tap < end; ++tap)
          total += load(products.data + (at + tap * next_tap));
        store(to.pixel(line, x) + c, total);
      }
    }
  }
}

}  // namespace brisknet::BRISKNET_VARIANT
