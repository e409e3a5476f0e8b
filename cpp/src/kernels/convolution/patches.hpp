#pragma once

#include <vector>

#include "kernels/product/product.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// The two tables of an Indexed operand, for images of up to `size` values in all.
///
/// For bfloat16, neighbours in depth must be paired. They lie at only a few distances from each
/// other, so one paired copy of the images is made for each distance, and the table points there.
class Patches {
 public:
  /// `depths` must ascend.
  Patches(std::vector<Index> rows, std::vector<Index> depths, Index size);

  [[nodiscard]] Index scratch_size() const { return std::ssize(distances_) * copy_size_; }
  /// The operand over the first `size` values of `images`.
  [[nodiscard]] Indexed over(const Real* images, Index size, Real* scratch) const;

 private:
  std::vector<Index> rows_;
  std::vector<Index> depths_;
  std::vector<Index> distances_;
  Index copy_size_;
};

}  // namespace brisknet::BRISKNET_VARIANT
