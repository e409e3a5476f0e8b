#include "kernels/image.hpp"

#include <algorithm>

namespace brisknet::BRISKNET_VARIANT {

void pad_images(ConstImage from, Index count, Index top, Index left, Image to) {
  const Index row_size = from.width * from.pixel_stride;
  Real* written = to.data;
  for (Index i = 0; i < count; ++i) {
    for (Index y = 0; y < from.height; ++y) {
      Real* const row = to[i].pixel(top + y, left);
      std::fill(written, row, Real{0});
      written = std::copy_n(from[i].pixel(y, 0), row_size, row);
    }
  }
  std::fill(written, to[count].data, Real{0});
}

void crop_images(ConstImage from, Index count, Index top, Index left, Image to) {
  for (Index i = 0; i < count; ++i) {
    for (Index y = 0; y < to.height; ++y) {
      std::copy_n(from[i].pixel(top + y, left), to.width * to.pixel_stride, to[i].pixel(y, 0));
    }
  }
}

}  // namespace brisknet::BRISKNET_VARIANT
