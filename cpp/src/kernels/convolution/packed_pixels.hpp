#pragma once

#include <vector>

#include "kernels/convolution/convolution.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// Few filters would leave most lanes idle. So one row of the forward product can hold several
/// neighbouring pixels: it reads a wider window, in which each pixel has a shifted copy of the
/// filters.
class PackedPixels {
 public:
  /// Packs as many pixels as is fastest, which may be one.
  explicit PackedPixels(const ConvolutionShape& shape);

  [[nodiscard]] bool pays() const { return count_ > 1; }
  [[nodiscard]] Index window_width() const { return window_width(count_); }
  /// The first pixel of each pack in a line of the output. The last two packs may overlap.
  [[nodiscard]] const std::vector<Index>& starts() const { return starts_; }

  [[nodiscard]] Index derived_size() const { return pays() ? (taps() + 1) * lanes : 0; }
  /// `derived` must have started as zeros.
  void derive(const Filters& filters, Real* derived) const;
  [[nodiscard]] Filters filters(const Real* derived) const;
  /// Gives each pixel a vector of its own again.
  void unpack(const Real* packs, Index count, Image to) const;

 private:
  [[nodiscard]] Index window_width(Index pixels) const {
    return shape_.window.size.width + (pixels - 1) * shape_.window.stride.width;
  }
  [[nodiscard]] Index taps() const {
    return shape_.window.size.height * window_width() * shape_.input.channels;
  }

  ConvolutionShape shape_;
  Index count_ = 1;
  std::vector<Index> starts_;
};

}  // namespace brisknet::BRISKNET_VARIANT
