#include "kernels/product.hpp"

#include <algorithm>
#include <array>
#include <type_traits>
#include <utility>

#include "kernels/pairing.hpp"
#include "kernels/tile.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

// A strip of the right operand this deep stays in or near the first-level cache, and this many
// rows of the left operand, at that depth, stay in the second. A pair counts as one in depth.
constexpr Index depth_block = 256;
constexpr Index row_block = 1152 / sizeof(Real);
// A large right operand with long rows is copied into contiguous strips, if enough rows reuse them.
// With fewer rows it is read in place, a few of its rows at a time, as that streams.
constexpr Index first_level_values = 32768 / sizeof(Real);
constexpr Index longest_stride_in_place = 8 * tile_vectors * lanes;
constexpr Index rows_worth_packing = 24;
constexpr Index streaming_depth_block = 32;

template <typename Left>
using TileFunction = void (*)(const Strip<Left>&, Index, Index);

template <typename Left, int Vectors, int... Row>
constexpr std::array<TileFunction<Left>, 8> tiles_of_width(std::integer_sequence<int, Row...>) {
  return {&multiply_tiles<Row + 1, Vectors, Left>...};
}

/// Indexed by vectors - 1, then by rows - 1.
template <typename Left>
constexpr auto tile_functions = []<int... Vector>(std::integer_sequence<int, Vector...>) {
  return std::array{tiles_of_width<Left, Vector + 1>(
      std::make_integer_sequence<int, max_tile_rows(Vector + 1)>{})...};
}(std::make_integer_sequence<int, max_tile_vectors>{});

/// Covers rows with tiles that differ by at most one row, since a very short tile has too few
/// independent sums to hide their latency.
template <typename Left>
void multiply_strip(const Strip<Left>& strip, Index rows, Index vectors) {
  const auto& functions = tile_functions<Left>[vectors - 1];
  const Index count = ceil_div(rows, max_tile_rows(static_cast<int>(vectors)));
  const Index short_rows = rows / count;
  const Index tall_count = rows - count * short_rows;
  if (tall_count > 0) functions[short_rows](strip, 0, tall_count);
  functions[short_rows - 1](strip, tall_count * (short_rows + 1), count - tall_count);
}

/// Copies `columns` columns of the right operand, from `first` on, into the strip `to`.
template <bool InPairs>
void pack_strip(Right right, Index first, Index columns, Block to) {
  const ConstBlock from = right.transposed ? right.block.middle_rows(first, columns)
                                           : right.block.middle_columns(first, columns);
  if constexpr (InPairs) {
    right.transposed ? transpose_pairs(from, to) : pair_rows(from, to);
  } else {
    right.transposed ? transpose(from, to.data, to.stride) : copy(from, to);
  }
}

/// The whole width of the result, for rows and a depth that fit the caches.
template <typename Left>
void multiply_block(Left left, Right right, bool pack, Block result, const Epilogue& epilogue) {
  alignas(target::cache_line_bytes) Real packed[depth_block * max_tile_vectors * lanes];
  const Index depth = ceil_div(right.depth(), is_paired<Left> ? 2 : 1);
  for (Index column = 0; column < result.columns;) {
    const Index remaining = ceil_div(result.columns - column, lanes);
    const Index vectors = remaining <= max_tile_vectors ? remaining : tile_vectors;
    const Index width = vectors * lanes;

    Strip<Left> strip{left, packed, width, depth, result.data + column, result.stride, epilogue};
    if (epilogue.bias != nullptr) strip.epilogue.bias += column;
    strip.epilogue.gate = epilogue.gate.shifted(column);
    if (pack) {
      pack_strip<is_paired<Left>>(right, column, std::min(width, result.columns - column),
                                  {packed, depth, width, width});
    } else {
      strip.right = right.block.data + column;
      strip.right_stride = right.block.stride;
    }
    multiply_strip(strip, result.rows, vectors);
    column += width;
  }
}

/// The size of equal parts of `total` that are at most `limit`, which `step` must divide.
Index even_part(Index total, Index limit, Index step) {
  return total <= limit ? total : round_up(ceil_div(total, ceil_div(total, limit)), step);
}

template <bool InPairs, typename Left>
void multiply(Left left, Right right, Block result, const Epilogue& epilogue) {
  const Index depth = right.depth();
  const bool scattered = right.block.stride > longest_stride_in_place &&
                         std::min(depth, depth_block) * right.block.stride > first_level_values;
  const bool pack = InPairs || right.transposed || (scattered && result.rows >= rows_worth_packing);
  const bool streams = scattered && !right.transposed && result.rows < rows_worth_packing;
  const Index depth_step = even_part(
      depth, (streams ? streaming_depth_block : depth_block) * (InPairs ? 2 : 1), 2 * lanes);
  const Index row_step = even_part(result.rows, row_block, max_tile_rows(tile_vectors));

  for (Index row = 0; row < result.rows; row += row_step) {
    const Block rows = result.middle_rows(row, std::min(row_step, result.rows - row));
    for (Index k = 0; k < depth; k += depth_step) {
      const Index count = std::min(depth_step, depth - k);
      Epilogue part{.bias = epilogue.bias, .accumulate = epilogue.accumulate || k > 0};
      if (k + count == depth) {
        part.relu = epilogue.relu;
        part.gate = epilogue.gate.shifted(row * result.stride);
      }
      const Right slab{right.transposed ? right.block.middle_columns(k, count)
                                        : right.block.middle_rows(k, count),
                       right.transposed};
      if constexpr (!InPairs) {
        multiply_block(left.from(row, k), slab, pack, rows, part);
      } else if constexpr (std::is_same_v<Left, Indexed>) {
        multiply_block(Paired<Left>{left.from(row, k / 2)}, slab, pack, rows, part);
      } else {
        alignas(target::cache_line_bytes)
            Real pairs[(row_block + per_cache_line) * (depth_block + per_cache_line)];
        multiply_block(Paired<Left>{pair_in_depth(left.from(row, k), rows.rows, count, pairs)},
                       slab, pack, rows, part);
      }
    }
  }
}

}  // namespace

void product(Strided left, Right right, Block result, const Epilogue& epilogue) {
  multiply<multiplies_pairs>(left, right, result, epilogue);
}

void product(Indexed left, Right right, Block result, const Epilogue& epilogue) {
  multiply<multiplies_pairs>(left, right, result, epilogue);
}

void unrounded_product(Strided left, Right right, Block result, const Epilogue& epilogue) {
  multiply<false>(left, right, result, epilogue);
}

}  // namespace brisknet::BRISKNET_VARIANT
