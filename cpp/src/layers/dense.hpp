#pragma once

#include "layers/node.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// z = input * W + b
///
/// A layer with too few units to fill its vectors keeps W transposed. Then all three of its
/// products run along the inputs, and the update touches no padding.
class DenseNode : public Node {
 public:
  DenseNode(const Dense& dense, const Site& site);

  void multiply_parts(const Work& work) const override;
  Block forward(const Work& work) const override;
  void backward(const Work& work) override;
  void batch_gradient(const Work& work, Index first_row, Block to) const override;

 protected:
  [[nodiscard]] bool narrow() const { return parameters[0].transposed; }

 private:
  [[nodiscard]] Block part_product(const Work& work, Index part) const;
  void weight_gradient(ConstBlock in, ConstBlock delta, Index first_row, Block to,
                       bool accumulate) const;
};

NodePointer make_sparse_dense(const Dense& dense, const Site& site);

}  // namespace brisknet::BRISKNET_VARIANT
