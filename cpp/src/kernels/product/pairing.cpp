#include "kernels/product/pairing.hpp"

#include <algorithm>

#include "simd/bfloat16.hpp"

#if defined(BRISKNET_BFLOAT16)
namespace brisknet::BRISKNET_VARIANT {
namespace {

/// The vector at `first` in a row of `size` values, with zeros for whatever is beyond them.
BRISKNET_INLINE Vec load_within(const Real* row, Index first, Index size) {
  if (first + lanes <= size) return load(row + first);
  return first < size ? only(first_lanes(size - first), load(row + first)) : Vec(0);
}

BRISKNET_INLINE Vec pairs_within(const Real* row, Index first, Index size) {
  return pair_neighbours(load_within(row, first, size), load_within(row, first + lanes, size));
}

void pair_columns(ConstBlock from, Block to) {
  for (Index r = 0; r < from.rows; ++r) {
    for (Index c = 0; c < from.columns; c += 2 * lanes) {
      store(to.row(r) + c / 2, pairs_within(from.row(r), c, from.columns));
    }
  }
}

}  // namespace

void pair_rows(ConstBlock from, Block to) {
  for_each_vector(from.middle_rows(0, from.rows / 2), [=](Index r, Index c) {
    store(to.row(r) + c, pair_lanes(load(from.row(2 * r) + c), load(from.row(2 * r + 1) + c)));
  });
  for (Index c = 0; c < from.columns && from.rows % 2 == 1; c += lanes) {
    store(to.row(from.rows / 2) + c, pair_lanes(load(from.row(from.rows - 1) + c), 0));
  }
}

void transpose_pairs(ConstBlock from, Block to) {
  for (Index first = 0; first < from.rows; first += lanes) {
    for (Index c = 0; c < from.columns; c += 2 * lanes) {
      Square square;
      BRISKNET_UNROLL
      for (Index i = 0; i < lanes; ++i) {
        square[i] = pairs_within(from.row(std::min(first + i, from.rows - 1)), c, from.columns);
      }
      transpose(square);
      BRISKNET_UNROLL
      for (Index i = 0; i < lanes; ++i) store(to.row(c / 2 + i) + first, square[i]);
    }
  }
}

Strided pair_in_depth(Strided from, Index rows, Index depth, Real* to) {
  const Index pairs = ceil_div(depth, 2);
  if (from.depth_step == 1) {
    const Block paired{to, rows, pairs, stride_for(pairs)};
    pair_columns({from.data, rows, depth, from.row_step}, paired);
    return Strided::rows_of(paired);
  }
  const Block paired{to, pairs, rows, stride_for(rows)};
  pair_rows({from.data, depth, rows, from.depth_step}, paired);
  return Strided::columns_of(paired);
}

void pair_at_distance(const Real* from, Index size, Index distance, Real* to) {
  for (Index i = 0; i < size; i += lanes) {
    store(to + i, pair_lanes(load(from + i), load_within(from, i + distance, size)));
  }
}

}  // namespace brisknet::BRISKNET_VARIANT
#endif
