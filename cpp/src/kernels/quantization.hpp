// Between real values and the bytes that int8 products take. Nothing here fuses a multiplication
// with a sum, so that every instruction set rounds alike.
#pragma once

#include <algorithm>
#include <cstring>

#include "kernels/block.hpp"
#include "simd/int8.hpp"

#if defined(BRISKNET_INT8)
namespace brisknet::BRISKNET_VARIANT {

/// value * scale + offset, with a pair of them for each column.
struct ColumnScales {
  const Real* scales;
  const Real* offsets;

  [[nodiscard]] BRISKNET_INLINE Vec operator()(Vec value, Index column) const {
    return value * load(scales + column) + load(offsets + column);
  }
  [[nodiscard]] ColumnScales from(Index column) const {
    return {scales + column, offsets + column};
  }
};

/// Real values as they lie in a block.
struct StoredValues {
  const Real* data;
  Index stride;

  [[nodiscard]] BRISKNET_INLINE Vec operator()(Index row, Index column) const {
    return load(data + row * stride + column);
  }
};

/// The real values of a product's integer sums. Each row is the largest of `group` rows of sums,
/// which makes a max-pool if no scale is negative.
template <Index Group = 0>
struct ScaledSums {
  StoredValues sums;
  Index group;  ///< read only if `Group` is 0
  ColumnScales scales;
  Real least;  ///< 0 for a ReLU

  [[nodiscard]] BRISKNET_INLINE Vec operator()(Index row, Index column) const {
    const Index count = Group > 0 ? Group : group;
    Vec sum = sums(row * count, column);
    for (Index i = 1; i < count; ++i) sum = larger_sum(sum, sums(row * count + i, column));
    return max(scales(sum_as_real(sum), column), least);
  }
};

/// Stores clamp(round(scales(values(row, column))), 0, 127) in `to`. Rows that are narrower than a
/// vector spill into the start of the next row of `to`, but nothing spills out of the last.
template <typename Values>
void quantize(const Values values, Index first_row, const ColumnScales scales,
              const BlockOf<Byte> to) {
  const auto convert = [&](Index r, Index c, Byte* place) BRISKNET_INLINE_LAMBDA {
    store_bytes(place, min(max(scales(values(first_row + r, c), c), 0), largest_byte));
  };
  if (to.columns >= lanes) {
    const Index last = to.columns - lanes;  // it overlaps the vector before it
    for (Index r = 0; r < to.rows; ++r) {
      for (Index c = 0; c < last; c += lanes) convert(r, c, to.row(r) + c);
      convert(r, last, to.row(r) + last);
    }
    return;
  }
  const Index may_spill = to.rows - ceil_div(lanes - to.columns, to.stride);
  for (Index r = 0; r < may_spill; ++r) convert(r, 0, to.row(r));
  for (Index r = std::max<Index>(may_spill, 0); r < to.rows; ++r) {
    Byte bytes[lanes];
    convert(r, 0, bytes);
    std::memcpy(to.row(r), bytes, to.columns);
  }
}

}  // namespace brisknet::BRISKNET_VARIANT
#endif
