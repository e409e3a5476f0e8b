// Pooling over `count` images whose pixels are padded to whole vectors.
#pragma once

#include "kernels/image.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// `winners`, if not null, is laid out as `to` and receives the place of each maximum in its
/// window, in row-major order. Of equal values the first wins.
void max_pool_forward(ConstImage from, Index count, const Window& window, Image to, Real* winners);
void max_pool_backward(ConstImage delta, const Real* winners, Index count, const Window& window,
                       Image input_delta);

/// The factor that makes an average of a window's sum.
inline Real inverse_area(const Window& window) {
  return 1 / static_cast<Real>(window.size.height * window.size.width);
}

/// Each pixel of `to` is `factor` times the sum of its window in `from`.
void sum_over_windows(ConstImage from, Index count, const Window& window, Real factor, Image to);
/// The transpose: each pixel of `from`, times `factor`, goes to every cell of its window in `to`.
void spread_over_windows(ConstImage from, Index count, const Window& window, Real factor, Image to);

}  // namespace brisknet::BRISKNET_VARIANT
