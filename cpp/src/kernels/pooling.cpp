#include "kernels/pooling.hpp"

#include <algorithm>
#include <limits>

#include "simd/vec.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

/// The part of one window that lies inside the image.
struct Cells {
  Index origin;  ///< the offset of the window's corner, which may be outside
  Index top, bottom, left, right;
  Index row_stride, pixel_stride, window_width;

  /// Calls `visit(offset in the input, place in the window)`.
  template <typename Visit>
  BRISKNET_INLINE void each(Visit visit) const {
    for (Index y = top; y < bottom; ++y) {
      for (Index x = left; x < right; ++x) {
        visit(origin + y * row_stride + x * pixel_stride, y * window_width + x);
      }
    }
  }
};

/// Calls `visit(offset in the output, cells)` for each vector of the output.
template <typename Visit>
BRISKNET_INLINE void slide(ConstImage input, ConstImage output, Index count, const Window& window,
                           bool unpadded, Visit visit) {
  const Index row_stride = input.width * input.pixel_stride;
  for (Index i = 0; i < count; ++i) {
    for (Index oy = 0; oy < output.height; ++oy) {
      for (Index ox = 0; ox < output.width; ++ox) {
        const Index y = oy * window.stride.height - window.padding.top;
        const Index x = ox * window.stride.width - window.padding.left;
        Cells cells{input.offset(i, y, x), 0,          window.size.height, 0,
                    window.size.width,     row_stride, input.pixel_stride, window.size.width};
        if (!unpadded) {
          cells.top = std::max<Index>(0, -y);
          cells.bottom = std::min(cells.bottom, input.height - y);
          cells.left = std::max<Index>(0, -x);
          cells.right = std::min(cells.right, input.width - x);
        }
        const Index at = output[i].pixel(oy, ox) - output.data;
        for (Index c = 0; c < output.channels; c += lanes, cells.origin += lanes) {
          visit(at + c, cells);
        }
      }
    }
  }
}

/// As `slide`, with the usual window known to the compiler, which then unrolls it.
template <typename Visit>
BRISKNET_INLINE void for_each_window(ConstImage input, ConstImage output, Index count,
                                     const Window& window, Visit visit) {
  constexpr Window halving{{2, 2}, {2, 2}};
  if (window.size == halving.size && window.stride == halving.stride &&
      window.padding == halving.padding) {
    slide(input, output, count, halving, true, visit);
  } else {
    slide(input, output, count, window, false, visit);
  }
}

/// Gives each cell of each window `share(offset in the output, place in the window)`.
template <typename Share>
BRISKNET_INLINE void spread(ConstImage delta, Index count, const Window& window, Image input_delta,
                            Share share) {
  // Windows that lie side by side write each cell once, so only what they leave over is cleared.
  const bool side_by_side = window.size == window.stride && window.padding == Padding{};
  const Extent covered =
      side_by_side ? Extent{delta.height * window.size.height, delta.width * window.size.width}
                   : Extent{0, 0};
  for (Index i = 0; i < count; ++i) {
    const Image image = input_delta[i];
    for (Index y = 0; y < covered.height && covered.width < image.width; ++y)
      std::fill(image.pixel(y, covered.width), image.pixel(y + 1, 0), Real{0});
    std::fill(image.pixel(covered.height, 0), image[1].data, Real{0});
  }
  Real* const to = input_delta.data;
  for_each_window(
      input_delta, delta, count, window, [=](Index at, const Cells& cells) BRISKNET_INLINE_LAMBDA {
        const auto of_place = share(at);
        cells.each([=](Index cell, Index place) {
          store(to + cell, side_by_side ? of_place(place) : load(to + cell) + of_place(place));
        });
      });
}

}  // namespace

void max_pool_forward(ConstImage from, Index count, const Window& window, Image to, Real* winners) {
  for_each_window(from, to, count, window,
                  [=](Index at, const Cells& cells) BRISKNET_INLINE_LAMBDA {
                    Vec best = -std::numeric_limits<Real>::infinity();
                    Vec winner = 0;
                    cells.each([&](Index cell, Index place) {
                      const Vec value = load(from.data + cell);
                      // Places only grow, so the last improvement has the largest.
                      if (winners != nullptr) winner = max(winner, only(value > best, place));
                      best = max(value, best);
                    });
                    store(to.data + at, best);
                    if (winners != nullptr) store(winners + at, winner);
                  });
}

void max_pool_backward(ConstImage delta, const Real* winners, Index count, const Window& window,
                       Image input_delta) {
  spread(delta, count, window, input_delta, [=](Index at) {
    return [value = load(delta.data + at), winner = load(winners + at)](Index place) {
      return only(winner == place, value);
    };
  });
}

void sum_over_windows(ConstImage from, Index count, const Window& window, Real factor, Image to) {
  for_each_window(from, to, count, window,
                  [=](Index at, const Cells& cells) BRISKNET_INLINE_LAMBDA {
                    Vec total = 0;
                    cells.each([&](Index cell, Index) { total += load(from.data + cell); });
                    store(to.data + at, total * factor);
                  });
}

void spread_over_windows(ConstImage from, Index count, const Window& window, Real factor,
                         Image to) {
  spread(from, count, window, to, [=](Index at) {
    return [value = load(from.data + at) * factor](Index) { return value; };
  });
}

}  // namespace brisknet::BRISKNET_VARIANT
