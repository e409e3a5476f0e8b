#include "kernels/image.hpp"

#include <algorithm>

#include "simd/bfloat16.hpp"

namespace brisknet::BRISKNET_VARIANT {

void pad_images(ConstImage from, Index count, Index top, Index left, Image to) {
  // Every write is of whole vectors, whose excess the next write covers.
  Real* written = to.data;
  const auto clear_up_to = [&](Real* end) {
    for (; written < end; written += lanes) store(written, 0);
    written = end;
  };
  const bool whole_rows = from.pixel_stride == to.pixel_stride;
  const Index runs = whole_rows ? 1 : from.width;
  const Index run_size = whole_rows ? from.width * to.pixel_stride : to.pixel_stride;
  const Real* const end = from[count].data;
  for (Index i = 0; i < count; ++i) {
    for (Index y = 0; y < from.height; ++y) {
      clear_up_to(to[i].pixel(top + y, left));
      for (Index x = 0; x < runs; ++x, written += run_size) {
        const Real* run = from[i].pixel(y, x);
        if (end - run < padded(run_size)) {  // what follows may be another thread's
          std::copy_n(run, run_size, written);
          run = written;
        }
        for (Index c = 0; c < run_size; c += lanes) store(written + c, operand(load(run + c)));
      }
    }
  }
  clear_up_to(to[count].data);
}

void crop_images(ConstImage from, Index count, Index top, Index left, Image to) {
  for (Index i = 0; i < count; ++i) {
    for (Index y = 0; y < to.height; ++y) {
      std::copy_n(from[i].pixel(top + y, left), to.width * to.pixel_stride, to[i].pixel(y, 0));
    }
  }
}

}  // namespace brisknet::BRISKNET_VARIANT
