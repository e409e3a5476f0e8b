// The register tile: the one inner loop of `product`, for every instruction set and precision.
#pragma once

#include <algorithm>
#include <type_traits>

#include "kernels/product/product.hpp"
#include "simd/bfloat16.hpp"
#include "simd/int8.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// A left operand, and with it a right one, in which each Real holds two bfloat16 values.
template <typename Left>
struct Paired : Left {};

template <typename Left>
inline constexpr bool is_paired = false;
template <typename Left>
inline constexpr bool is_paired<Paired<Left>> = true;

/// A left operand of bytes, and with it a right one in which each Real holds four.
template <bool InOneStep>
struct Quads : Bytes {};

template <typename Left>
inline constexpr bool is_quads = std::is_base_of_v<Bytes, Left>;

/// As many rows as leave registers for one row of the right operand, one broadcast value and what a
/// product in several steps needs. Beyond 8, the row pointers would no longer fit in the scalar
/// registers.
template <typename Left>
constexpr int max_tile_rows(int vectors) {
  const int spare = std::is_same_v<Left, Quads<false>> ? 3 : 1;
  return std::min(8, (target::vector_registers - spare - vectors) / vectors);
}

BRISKNET_INLINE Vec broadcast(const Real* value) { return *value; }

template <typename Left>
BRISKNET_INLINE Vec multiply_add(Vec left, Vec right, Vec sum) {
  if constexpr (is_quads<Left>) {
    return fma_quads<std::is_same_v<Left, Quads<true>>>(left, right, sum);
  } else if constexpr (is_paired<Left>) {
    return fma_pairs(left, right, sum);
  } else {
    return fma(left, right, sum);
  }
}

/// A strip of the result that is one tile wide.
template <typename Left>
struct Strip {
  Left left;
  const Real* right;
  Index right_stride;
  Index depth;
  Real* result;
  Index result_stride;
  Epilogue epilogue;
};

/// Calls `visit(sum, place)` for each sum of a tile, with its place in a block at `corner`.
template <int Rows, int Vectors, typename Value, typename Visit>
BRISKNET_INLINE void for_each_sum(Vec (&sums)[Rows][Vectors], Value* corner, Index stride,
                                  Visit visit) {
  BRISKNET_UNROLL
  for (int r = 0; r < Rows; ++r, corner += stride) {
    conceal(corner);
    BRISKNET_UNROLL
    for (int v = 0; v < Vectors; ++v) visit(sums[r][v], corner + v * lanes);
  }
}

template <int Rows, int Vectors, typename Left>
BRISKNET_INLINE void multiply_tile(const Strip<Left>& strip, Index first_row) {
  const Epilogue& epilogue = strip.epilogue;
  const Index stride = strip.result_stride;
  Real* const result = strip.result + first_row * stride;

  Vec sums[Rows][Vectors];
  const auto start_from = [](Vec& sum, const Real* at) { sum = load(at); };
  if (epilogue.accumulate) {
    for_each_sum(sums, result, stride, start_from);
  } else if (!is_quads<Left> && epilogue.bias != nullptr) {
    for_each_sum(sums, epilogue.bias, 0, start_from);
  } else {
    for_each_sum(sums, result, 0, [](Vec& sum, Real*) { sum = 0; });
  }

  const Left left = strip.left;
  decltype(left.row(0)) rows[Rows];
  BRISKNET_UNROLL
  for (int r = 0; r < Rows; ++r) rows[r] = left.row(first_row + r);
  const Real* right = strip.right;
  const Index right_stride = strip.right_stride;
  const Index depth = strip.depth;
  Index k = 0;
  do {
    Vec across[Vectors];
    BRISKNET_UNROLL
    for (int v = 0; v < Vectors; ++v) across[v] = load(right + v * lanes);
    const Index offset = left.offset(k);
    BRISKNET_UNROLL
    for (int r = 0; r < Rows; ++r) {
      const Vec down = broadcast(rows[r] + offset);
      BRISKNET_UNROLL
      for (int v = 0; v < Vectors; ++v)
        sums[r][v] = multiply_add<Left>(down, across[v], sums[r][v]);
    }
    right += right_stride;
  } while (++k < depth);

  if (is_quads<Left>) {
    // Integer sums are stored as they are.
  } else if (epilogue.relu) {
    return for_each_sum(sums, result, stride, [](Vec sum, Real* at) { store(at, max(sum, 0)); });
  } else if (epilogue.derivative.kind == Derivative::relu) {
    for_each_sum(sums, epilogue.derivative.values + first_row * stride, stride,
                 [](Vec& sum, const Real* at) { sum = only(load(at) > 0, sum); });
  } else if (epilogue.derivative.kind == Derivative::slopes) {
    for_each_sum(sums, epilogue.derivative.values + first_row * stride, stride,
                 [](Vec& sum, const Real* at) { sum = sum * load(at); });
  }
  for_each_sum(sums, result, stride, [](Vec sum, Real* at) { store(at, sum); });
}

/// `count` tiles, one below the other.
template <int Rows, int Vectors, typename Left>
void multiply_tiles(const Strip<Left>& strip, Index first_row, Index count) {
  for (Index i = 0; i < count; ++i) multiply_tile<Rows, Vectors>(strip, first_row + i * Rows);
}

}  // namespace brisknet::BRISKNET_VARIANT
