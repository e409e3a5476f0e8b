#include "kernels/convolution/input_gradient.hpp"

#include <algorithm>
#include <utility>

#include "simd/vec.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

bool pays_side_by_side(const ConvolutionShape& shape) {
  const Index width = shape.window.size.width;
  const Index channels = shape.input.channels;
  return shape.window.stride == Extent{1, 1} && !shape.window.is_dilated() &&
         4 * padded(width * channels) <= 3 * width * padded(channels);
}

}  // namespace

InputGradient::InputGradient(const ConvolutionShape& shape, Index images)
    : shape_(shape),
      images_(images),
      side_by_side_(pays_side_by_side(shape)),
      columns_(shape.input.channels * (side_by_side_ ? shape.window.size.width : 1)),
      delta_(shape,
             side_by_side_ ? Extent{shape.window.size.height - 1, 0}
                           : PaddedDelta::reach_of(shape.window),
             shape.output.channels) {
  if (side_by_side_) {
    add(side_by_side());
    return;
  }
  for (PhaseTables& tables : phases_of(shape, delta_, images)) add(std::move(tables));
}

PhaseTables InputGradient::side_by_side() const {
  PhaseTables tables;
  for (Index i = 0; i < images_; ++i) {
    for (Index y = 0; y < shape_.input.height; ++y) {
      for (Index x = 0; x < shape_.output.width; ++x) {
        tables.pixels.push_back(delta_.layout.offset(i, y + shape_.window.padding.top, x));
      }
    }
  }
  for (Index up = 0; up <= delta_.reach.height; ++up) {
    tables.cells.push_back(delta_.reach.height - up);
    tables.offsets.push_back(delta_.layout.offset(0, up, 0));
  }
  return tables;
}

void InputGradient::add(PhaseTables tables) {
  std::vector<Index> taps;
  for (const Index offset : tables.offsets) {
    for (Index f = 0; f < shape_.output.channels; ++f) taps.push_back(offset + f);
  }
  const Index rows = std::ssize(tables.pixels) / images_;
  const Index weights = std::ssize(taps) * padded(columns_);
  phases_.push_back(
      {{std::move(tables.pixels), std::move(taps), images_ * delta_.layout.image_stride},
       rows,
       std::move(tables.targets),
       std::move(tables.cells),
       std::exchange(derived_size_, derived_size_ + weights)});
}

Index InputGradient::scratch_size() const {
  Index most = 0;
  for (const Phase& phase : phases_) {
    most = std::max(
        most, images_ * phase.rows_per_image * padded(columns_) + phase.patches.scratch_size());
  }
  return padded(images_ * delta_.layout.image_stride) + most + lanes;
}

void InputGradient::derive(ConstBlock weights, Real* derived) const {
  for (const Phase& phase : phases_) {
    Real* to = derived + phase.derived_offset;
    for (const Index cell : phase.cells) {
      transpose(weights.middle_rows(cell * columns_, columns_), to, padded(columns_));
      to += weights.columns * padded(columns_);
    }
  }
}

void InputGradient::compute(ConstImage delta, Index count, const Real* derived, Image to,
                            Scratch scratch) const {
  delta_.fill(delta, count, scratch.values);
  const Index size = count * delta_.layout.image_stride;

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
      sum_side_by_side(shape_, result, count, to);
    } else if (!in_place) {
      for_each_vector(result, [&](Index r, Index c) {
        store(to.data + phase.targets[r] + c, load(result.row(r) + c));
      });
    }
  }
}

void sum_side_by_side(const ConvolutionShape& shape, ConstBlock products, Index count, Image to) {
  const Index width = shape.output.width;
  const Index next_tap = to.channels - products.stride;  // one pixel back, one tap on
  for (Index line = 0; line < count * to.height; ++line) {
    for (Index x = 0; x < to.width; ++x) {
      const Index source = x + shape.window.padding.left;  // of the first tap
      const Index first = std::max<Index>(0, source - width + 1);
      const Index end = std::min(shape.window.size.width, source + 1);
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
