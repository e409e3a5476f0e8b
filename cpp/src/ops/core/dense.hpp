#pragma once

#include "kernels/panels.hpp"
#include "ops/core/fusion.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// z = input * W + b, on the last axis.
///
/// A layer with too few units to fill its vectors keeps W transposed. Then all three of its
/// products run along the inputs, and the update touches no padding.
class DenseNode : public LinearNode, public InPlaceReading {
 public:
  explicit DenseNode(const Site& site);

  void forward(const Work& work) const override;
  void backward(const Work& work) const override;
  void tangent(const Work& work) const override;
  InPlaceInput& in_place_input() override { return in_place_; }
  [[nodiscard]] Tasks tasks() const override;
  void batch_gradient(const Work& batch, Index parameter, Index first_row, Block to) const override;

 protected:
  [[nodiscard]] bool narrow() const { return narrow_; }

 private:
  [[nodiscard]] Panels panels() const;
  void prepare(const Work& work) const;
  void multiply(const Work& work, const ConstBlock& x) const;
  void multiply_depth_parts(const Work& work) const;
  void sum_depth_parts(const Work& work) const;
  [[nodiscard]] Block depth_part(const Work& work, Index index) const;
  void weight_gradient(const Work& work, Index first_row, Block to, bool accumulate) const;

  InPlaceInput in_place_;
  bool narrow_;
  bool needs_input_delta_;
  /// With few rows, a thread should keep to the rows of W that it updates. So the inputs are cut
  /// into parts, by shape alone, whose products are summed in order.
  Index depth_parts_ = 1;
  /// For prediction, the offset of a packed copy of W among the constants.
  Index packed_ = absent;
};

/// A dense layer that reads compressed sparse rows straight from the caller's data.
NodePointer make_sparse_dense(const Site& site);

}  // namespace brisknet::BRISKNET_VARIANT
