// The kernels of dropout and augmentation. Each is linear, so its transpose is its backward pass.
#pragma once

#include "base/random.hpp"
#include "kernels/block.hpp"
#include "kernels/image.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// Zeroes the elements of one example that `key` picks, and scales up the rest.
void drop(ConstBlock from, Key key, double rate, Block to);

/// to(y, x) = from(y * y_step + y_start, x * x_step + x_start), or zero outside the image.
struct Motion {
  Index y_step = 1;  ///< 1 or -1
  Index x_step = 1;
  Index y_start = 0;
  Index x_start = 0;

  void apply(ConstImage from, Image to) const;
  void apply_transposed(ConstImage from, Image to) const {
    Motion{y_step, x_step, -y_start * y_step, -x_start * x_step}.apply(from, to);
  }
};

/// to = from, with zeros in a rectangle.
struct Erasure {
  Index top = 0;
  Index left = 0;
  Extent size{0, 0};

  void apply(ConstImage from, Image to) const;
  void apply_transposed(ConstImage from, Image to) const { apply(from, to); }
};

/// to(y, x) = from(cosine * y - sine * x + y_shift, sine * y + cosine * x + x_shift), where places
/// count from the image's centre. Values between pixels are bilinear, and those outside are zero.
struct Warp {
  double cosine;
  double sine;
  double y_shift;
  double x_shift;

  void apply(ConstImage from, Image to) const;
  void apply_transposed(ConstImage from, Image to) const;
};

}  // namespace brisknet::BRISKNET_VARIANT
