#pragma once

#include <vector>

#include "kernels/convolution/convolution.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// The gradients of a convolution that a max-pool follows. Only each window's winner has a
/// delta, so a filter's gradient is a sum of few patches of the input, each read as whole vectors.
/// The input's delta is likewise a sum of few copies of the filters.
class PooledGradient {
 public:
  PooledGradient(const ConvolutionShape& shape, const Window& pool, const ImageShape& pooled);

  /// Whether this beats a direct convolution's product over the unpooled delta.
  static bool pays(const ConvolutionShape& shape, const Window& pool, const ImageShape& pooled);

  [[nodiscard]] Index scratch_size() const;
  /// `delta` is that of the pooled images, and `winners` is laid out as it is.
  void compute(ConstImage input, ConstImage delta, const Real* winners, Index count, Block to,
               bool accumulate, Real* scratch) const;

  /// Whether `compute_input_delta` applies, and beats a product over the unpooled delta.
  [[nodiscard]] bool propagates() const { return propagates_; }
  void compute_input_delta(ConstBlock weights, ConstImage delta, const Real* winners, Index count,
                           Image to, Real* scratch) const;

 private:
  /// The offsets, in a padded image, of...
  struct Offsets {
    Offsets(const ConvolutionShape& shape, const Window& pool, const ImageShape& pooled,
            Image image);

    std::vector<Index> windows;  // the first patch of each pooling window
    std::vector<Index> places;   // each patch within a window
    std::vector<Index> vectors;  // each vector within a patch
  };

  /// A row for each filter, with each run padded to whole vectors.
  [[nodiscard]] Block by_filter(Real* data) const;
  void transpose_runs(ConstBlock weights, Block to) const;
  /// The terms of a padded input's delta, as `sum_side_by_side` takes them.
  [[nodiscard]] Image terms(Real* data) const;

  ConvolutionShape shape_;
  bool propagates_;
  Offsets in_input_;
  Offsets in_terms_;
};

}  // namespace brisknet::BRISKNET_VARIANT
