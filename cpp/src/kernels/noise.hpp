// The kernels of dropout and augmentation. Each is its own adjoint, or nearly.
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

  [[nodiscard]] Motion inverse() const {
    return {y_step, x_step, -y_start * y_step, -x_start * x_step};
  }
};
void move_pixels(ConstImage from, Motion motion, Image to);

}  // namespace brisknet::BRISKNET_VARIANT
