// The gradient of a convolution's input is itself a convolution, of the delta within zeros. Under a
// stride, each input pixel is met by only some cells of the window. Pixels that share those cells
// form a phase, so that nothing is multiplied by the zeros between the delta's pixels.
#pragma once

#include <vector>

#include "kernels/convolution/convolution.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// input delta[targets[i]] = the sum over k of padded delta[pixels[i] + offsets[k]] * W[cells[k]]
struct PhaseTables {
  std::vector<Index> pixels;
  std::vector<Index> targets;
  std::vector<Index> offsets;  ///< ascending
  std::vector<Index> cells;    ///< places in the window, in row-major order
};

/// The delta with enough zeros around it for every input pixel's window.
struct PaddedDelta {
  /// How far above and to the left a pixel's window reaches in the delta.
  static Extent reach_of(const Window& window);

  PaddedDelta(const ConvolutionShape& shape, Extent margin, Index pixel_stride);

  /// Copies `count` images of the delta to `to`.
  void fill(ConstImage delta, Index count, Real* to) const {
    pad_images(delta, count, reach.height, reach.width, layout.at(to));
  }

  Extent reach;
  Image layout;
};

std::vector<PhaseTables> phases_of(const ConvolutionShape& shape, const PaddedDelta& delta,
                                   Index images);

}  // namespace brisknet::BRISKNET_VARIANT
