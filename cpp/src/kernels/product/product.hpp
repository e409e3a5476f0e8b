// The matrix product behind every dense and convolutional layer.
//
// Each result is one chain of multiply-adds in order of depth, however the work is tiled, blocked
// or divided among threads. That is why bits depend on neither the thread count nor a row's place.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/block.hpp"
#include "kernels/derivative.hpp"
#include "kernels/scratch.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// A left operand whose element (i, k) is data[i * row_step + k * depth_step].
struct Strided {
  const Real* data;
  Index row_step;
  Index depth_step;

  static Strided rows_of(ConstBlock block) { return {block.data, block.stride, 1}; }
  static Strided columns_of(ConstBlock block) { return {block.data, 1, block.stride}; }

  [[nodiscard]] const Real* row(Index i) const { return data + i * row_step; }
  [[nodiscard]] Index offset(Index k) const { return k * depth_step; }
  [[nodiscard]] Strided from(Index i, Index k) const {
    return {row(i) + offset(k), row_step, depth_step};
  }
};

/// A left operand whose element (i, k) is data[row_offsets[i] + depth_offsets[k]]. With one table
/// for pixels and one for a kernel's taps, this is a convolution's im2col matrix, never built.
template <typename Value>
struct IndexedOf {
  const Value* data;
  const Index* row_offsets;
  const Index* depth_offsets;

  [[nodiscard]] const Value* row(Index i) const { return data + row_offsets[i]; }
  [[nodiscard]] Index offset(Index k) const { return depth_offsets[k]; }
  [[nodiscard]] IndexedOf from(Index i, Index k) const {
    return {data, row_offsets + i, depth_offsets + k};
  }
};

using Indexed = IndexedOf<Real>;
/// Each of its elements is the four bytes from that place on.
using Bytes = IndexedOf<std::uint8_t>;

/// A right operand of depth x columns, or its transpose.
struct Right {
  ConstBlock block;
  bool transposed = false;
  /// Above 0 if `Panels` has packed it, in pairs for bfloat16. The strip that starts at column c
  /// then lies c * column_step values on, and the block's stride is that within a strip.
  Index column_step = 0;

  [[nodiscard]] Index depth() const { return transposed ? block.columns : block.rows; }
  [[nodiscard]] bool is_packed() const { return column_step > 0; }
  /// If it is packed, `first` must be the start of a tile's strip.
  [[nodiscard]] Right middle_columns(Index first, Index count) const {
    if (transposed) return {block.middle_rows(first, count), true};
    return {block.middle_columns(is_packed() ? first * column_step : first, count), false,
            column_step};
  }
};

/// What happens to a tile while it is in registers.
struct Epilogue {
  const Real* bias = nullptr;  ///< sums start from this row, or from zero...
  bool accumulate = false;     ///< ...or from what the result already holds
  bool relu = false;
  Derivative derivative{};
};

// Views are passed by reference wherever a call can be short: copying one that was just written
// stalls the processor for longer than a small tile takes.

/// result = left * right. In the bfloat16 variant this and the thin products round their operands,
/// and an Indexed operand must be in pairs already: see Patches.
void product(const Strided& left, const Right& right, const Block& result, Packing& packing,
             const Epilogue& epilogue = {});
void product(const Indexed& left, const Right& right, const Block& result, Packing& packing,
             const Epilogue& epilogue = {});

/// result = left * right for a packed operand of quads, as 32-bit integers in the places of Reals.
/// Only the float32 variant defines it. `in_one_step` is for a CPU that has dot products of bytes.
void product(const Bytes& left, const Right& right, const Block& result, Packing& packing,
             bool in_one_step);

/// As `product`, in Real whatever the variant.
void unrounded_product(const Strided& left, const Right& right, const Block& result,
                       Packing& packing, const Epilogue& epilogue = {});

/// result += the sum of entry.value * right.row(entry.index), in order.
void add_sparse_product(std::span<const Entry> entries, const ConstBlock& right, Real* result);

/// result = row * right + bias, with the bits of `product`. It takes as long as reading `right`
/// does, so it skips the rows that meet a zero, such as half of those behind a ReLU.
void one_row_product(const Real* row, const ConstBlock& right, const Real* bias,
                     const Block& result, Packing& packing);

/// result = left * transpose(right) + bias, as dot products: for a result too narrow to fill the
/// vectors of `product`.
void narrow_product(ConstBlock left, ConstBlock right, const Real* bias, Block result);

}  // namespace brisknet::BRISKNET_VARIANT
