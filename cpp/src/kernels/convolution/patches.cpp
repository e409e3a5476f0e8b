#include "kernels/convolution/patches.hpp"

#include <algorithm>
#include <utility>

#include "kernels/product/pairing.hpp"

namespace brisknet::BRISKNET_VARIANT {

Patches::Patches(std::vector<Index> rows, std::vector<Index> depths, Index size)
    : rows_(std::move(rows)), depths_(std::move(depths)), copy_size_(padded(size)) {
  if constexpr (multiplies_pairs) {
    const Index depth = std::ssize(depths_);
    for (Index k = 0; k < depth; k += 2) {
      // A last value without a partner meets a zero in the right operand, so any partner will do.
      const Index any = distances_.empty() ? 0 : distances_[0];
      const Index distance = k + 1 < depth ? depths_[k + 1] - depths_[k] : any;
      const Index copy = std::ranges::find(distances_, distance) - distances_.begin();
      if (copy == std::ssize(distances_)) distances_.push_back(distance);
      depths_[k / 2] = depths_[k] + copy * copy_size_;
    }
    depths_.resize(ceil_div(depth, 2));
  }
}

Indexed Patches::over(const Real* images, [[maybe_unused]] Index size, Real* scratch) const {
  if constexpr (multiplies_pairs) {
    for (Index copy = 0; copy < std::ssize(distances_); ++copy) {
      pair_at_distance(images, size, distances_[copy], scratch + copy * copy_size_);
    }
  }
  return {multiplies_pairs ? scratch : images, rows_.data(), depths_.data()};
}

}  // namespace brisknet::BRISKNET_VARIANT
