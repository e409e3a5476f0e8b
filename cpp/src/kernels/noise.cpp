#include "kernels/noise.hpp"

#include <algorithm>
#include <cstdint>

namespace brisknet::BRISKNET_VARIANT {

void drop(ConstBlock from, Key key, double rate, Block to) {
  const auto threshold = static_cast<std::uint32_t>(rate * 0x1p32);
  const auto scale = static_cast<Real>(1 / (1 - rate));
  if (from.stride == from.columns) {  // one long row vectorises better than many pixels
    from = {from.data, 1, from.rows * from.columns, 0};
  }
  const Index columns = padded(from.columns);
  for (Index r = 0; r < from.rows; ++r) {
    const Real* BRISKNET_RESTRICT const in = from.row(r);
    Real* BRISKNET_RESTRICT const out = to.row(r);
    auto element = static_cast<std::uint32_t>(r * from.columns);
    for (Index c = 0; c < columns; ++c, ++element) {
      out[c] = in[c] * (key.element(element) >= threshold ? scale : 0);
    }
  }
}

void move_pixels(ConstImage from, Motion motion, Image to) {
  const Index pitch = to.pixel_stride;
  // The range of x whose source lies inside the image.
  const Index lowest = motion.x_step > 0 ? -motion.x_start : motion.x_start - to.width + 1;
  const Index begin = std::clamp<Index>(lowest, 0, to.width);
  const Index end = std::clamp<Index>(lowest + to.width, 0, to.width);

  for (Index y = 0; y < to.height; ++y) {
    std::fill_n(to.pixel(y, 0), to.width * pitch, Real{0});
    const Index source_y = y * motion.y_step + motion.y_start;
    if (source_y < 0 || source_y >= from.height || begin == end) continue;
    const Real* const in = from.pixel(source_y, begin * motion.x_step + motion.x_start);
    Real* const out = to.pixel(y, begin);
    if (motion.x_step > 0) {
      std::copy_n(in, (end - begin) * pitch, out);
      continue;
    }
    for (Index c = 0; c < to.channels; ++c) {
      for (Index x = 0; x < end - begin; ++x) out[x * pitch + c] = in[c - x * pitch];
    }
  }
}

}  // namespace brisknet::BRISKNET_VARIANT
