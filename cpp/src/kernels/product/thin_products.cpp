// Products with too few rows or columns for the register tile.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <utility>

#include "kernels/product/product.hpp"
#include "simd/bfloat16.hpp"
#include "simd/lane_bits.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

constexpr int max_row_vectors = 13;

/// The non-zeros of a row, found as they are needed.
struct NonzeroEntries {
  const Real* row;
  Index size;
};

template <typename Visit>
BRISKNET_INLINE void for_each_entry(std::span<const Entry> entries, Visit visit) {
  for (const Entry& entry : entries) visit(entry.index, entry.value);
}

template <typename Visit>
BRISKNET_INLINE void for_each_entry(NonzeroEntries entries, Visit visit) {
  for (Index first = 0; first < entries.size; first += lane_bits_per_word) {
    const Index count = std::min(lane_bits_per_word, entries.size - first);
    for (std::uint64_t rest = nonzero_bits(entries.row + first, count); rest != 0;
         rest &= rest - 1) {
      const Index k = first + std::countr_zero(rest);
      visit(k, entries.row[k]);
    }
  }
}

template <int Vectors, typename Entries>
void add_scaled_rows(Entries entries, const Real* right, Index stride, const Real* start,
                     Real* result) {
  Vec sums[Vectors];
  BRISKNET_UNROLL
  for (int v = 0; v < Vectors; ++v) sums[v] = load(start + v * lanes);
  for_each_entry(entries, [&](Index index, Real factor) BRISKNET_INLINE_LAMBDA {
    const Real* row = right + index * stride;
    const Vec value = operand(Vec(factor));
    BRISKNET_UNROLL
    for (int v = 0; v < Vectors; ++v) sums[v] = fma(value, operand(load(row + v * lanes)), sums[v]);
  });
  BRISKNET_UNROLL
  for (int v = 0; v < Vectors; ++v) store(result + v * lanes, sums[v]);
}

template <typename Entries>
constexpr auto scaled_row_functions = []<int... Vector>(std::integer_sequence<int, Vector...>) {
  return std::array{&add_scaled_rows<Vector + 1, Entries>...};
}(std::make_integer_sequence<int, max_row_vectors>{});

template <int Rows, int Units>
BRISKNET_INLINE void dot_tile(ConstBlock left, ConstBlock right, const Real* bias, Real* result,
                              Index result_stride) {
  const auto read = [](const Real* at) { return operand(load(at)); };
  Vec sums[Rows][Units];
  const Index last = padded(left.columns) - lanes;
  const Mask valid = last_vector_mask(left.columns);
  BRISKNET_UNROLL
  for (int r = 0; r < Rows; ++r) {
    BRISKNET_UNROLL
    for (int u = 0; u < Units; ++u) {
      sums[r][u] = only(valid, read(left.row(r) + last) * read(right.row(u) + last));
    }
  }
  for (Index k = 0; k < last; k += lanes) {
    BRISKNET_UNROLL
    for (int r = 0; r < Rows; ++r) {
      const Vec input = read(left.row(r) + k);
      BRISKNET_UNROLL
      for (int u = 0; u < Units; ++u) sums[r][u] = fma(input, read(right.row(u) + k), sums[r][u]);
    }
  }
  BRISKNET_UNROLL
  for (int r = 0; r < Rows; ++r) {
    BRISKNET_UNROLL
    for (int u = 0; u < Units; ++u) result[r * result_stride + u] = sum(sums[r][u]) + bias[u];
  }
}

template <int Units>
void dot_columns(ConstBlock left, ConstBlock right, const Real* bias, Block result) {
  constexpr int rows = 4;
  Index r = 0;
  for (; r + rows <= left.rows; r += rows) {
    dot_tile<rows, Units>(left.middle_rows(r, rows), right, bias, result.row(r), result.stride);
  }
  for (; r < left.rows; ++r) {
    dot_tile<1, Units>(left.middle_rows(r, 1), right, bias, result.row(r), result.stride);
  }
}

}  // namespace

void add_sparse_product(std::span<const Entry> entries, const ConstBlock& right, Real* result) {
  const auto& functions = scaled_row_functions<std::span<const Entry>>;
  const Index vectors = ceil_div(right.columns, lanes);
  if (vectors <= max_row_vectors)
    return functions[vectors - 1](entries, right.data, right.stride, result, result);
  const Index width = even_part(vectors, max_row_vectors, 1);
  // Wide rows are read a few at a time from end to end, which the prefetchers can follow.
  constexpr Index run = 8;
  for (Index first = 0; first < std::ssize(entries); first += run) {
    const auto some = entries.subspan(first, std::min(run, std::ssize(entries) - first));
    for (Index v = 0; v < vectors; v += width) {
      Real* const to = result + v * lanes;
      functions[std::min(width, vectors - v) - 1](some, right.data + v * lanes, right.stride, to,
                                                  to);
    }
  }
}

void one_row_product(const Real* row, const ConstBlock& right, const Real* bias,
                     const Block& result, Packing& packing) {
  if constexpr (!multiplies_pairs && has_lane_bits) {
    if (const Index vectors = ceil_div(right.columns, lanes); vectors <= max_row_vectors) {
      return scaled_row_functions<NonzeroEntries>[vectors - 1]({row, right.rows}, right.data,
                                                               right.stride, bias, result.data);
    }
  }
  Entry* const entries = packing.entries;
  copy({bias, 1, result.columns, 0}, result);
  for (Index first = 0; first < right.rows; first += Packing::most_entries) {
    Index count = 0;
    const Index end = std::min(first + Packing::most_entries, right.rows);
    BRISKNET_UNROLL
    for (Index i = first; i < end; ++i) {
      const Index k = multiplies_pairs ? std::min(i ^ 1, end - 1) : i;  // as `fma_pairs`
      const Real value = row[k];
      entries[count] = {k, value};
      count += std::abs(value) <= 0 ? 0 : 1;  // one comparison, which keeps NaN
    }
    add_sparse_product({entries, static_cast<std::size_t>(count)}, right, result.data);
  }
}

void narrow_product(ConstBlock left, ConstBlock right, const Real* bias, Block result) {
  constexpr std::array functions{&dot_columns<1>, &dot_columns<2>, &dot_columns<3>};
  for (Index unit = 0; unit < right.rows;) {
    const Index remaining = right.rows - unit;
    const Index units = remaining == 4 ? 2 : std::min<Index>(3, remaining);
    functions[units - 1](left, right.middle_rows(unit, units), bias + unit,
                         {result.data + unit, result.rows, units, result.stride});
    unit += units;
  }
}

}  // namespace brisknet::BRISKNET_VARIANT
