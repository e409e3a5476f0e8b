// Pooling over `count` images whose pixels are padded to whole vectors.
#pragma once

#include "kernels/image.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// `winners`, if not null, is laid out as `to` and receives the place of each maximum in its
/// window, in row-major order. Of equal values the first wins.
void max_pool_forward(ConstImage from, Index count, const Window& window, Image to, Real* winners);
void max_pool_backward(ConstImage delta, const Real* winners, Index count, const Window& window,
                       Image input_delta);

void average_pool_forward(ConstImage from, Index count, const Window& window, Image to);
void average_pool_backward(ConstImage delta, Index count, const Window& window, Image input_delta);

}  // namespace brisknet::BRISKNET_VARIANT
