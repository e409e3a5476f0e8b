#pragma once

#include <vector>

#include "kernels/convolution/convolution.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// The weight gradient of a convolution that a max-pool follows. Only each window's winner has a
/// delta, so a filter's gradient is a sum of few patches of the input, each read as whole vectors.
class PooledGradient {
 public:
  PooledGradient(const ConvolutionShape& shape, const Window& pool, const ImageShape& pooled);

  /// Whether this beats a direct convolution's product over the unpooled delta.
  static bool pays(const ConvolutionShape& shape, const Window& pool, const ImageShape& pooled);

  [[nodiscard]] Index scratch_size() const;
  /// `delta` is that of the pooled images, and `winners` is laid out as it is.
  void compute(ConstImage input, ConstImage delta, const Real* winners, Index count, Block to,
               bool accumulate, Real* scratch) const;

 private:
  ConvolutionShape shape_;
  // Offsets in the padded input, of...
  std::vector<Index> windows_;  // the first patch of each pooling window
  std::vector<Index> places_;   // each patch within a window
  std::vector<Index> vectors_;  // each vector within a patch
};

}  // namespace brisknet::BRISKNET_VARIANT
