#include "kernels/gather.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <type_traits>

#include "simd/vec.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

/// Any byte but zero is true, as for NumPy. Pillow's one-bit pictures hold 255.
struct Truth {
  std::uint8_t byte;
  template <typename Number>
  explicit operator Number() const {
    return byte == 0 ? 0 : 1;
  }
};

/// Calls `visit` with a value of the C++ type that `element` describes.
template <typename Visit>
void with_type(Element element, Visit visit) {
  const auto by_size = [&](auto one, auto two, auto four, auto eight) {
    switch (element.bytes) {
      case 1:
        return visit(one);
      case 2:
        return visit(two);
      case 4:
        return visit(four);
      default:
        return visit(eight);
    }
  };
  switch (element.kind) {
    case Element::Kind::floating:
      return by_size(Eigen::half{}, Eigen::half{}, float{}, double{});
    case Element::Kind::signed_integer:
      return by_size(std::int8_t{}, std::int16_t{}, std::int32_t{}, std::int64_t{});
    case Element::Kind::unsigned_integer:
      return by_size(std::uint8_t{}, std::uint16_t{}, std::uint32_t{}, std::uint64_t{});
    case Element::Kind::boolean:
      return visit(Truth{});
  }
}

template <typename Source, typename Result = Real>
BRISKNET_INLINE Result read(const std::byte* from) {
  Source value;
  std::memcpy(static_cast<void*>(&value), from, sizeof value);  // the data may be unaligned
  return static_cast<Result>(value);
}

template <typename Source, typename Result = Real>
BRISKNET_INLINE Result read(const std::byte* from, bool swapped) {
  if (!swapped) return read<Source, Result>(from);
  std::byte bytes[sizeof(Source)];
  std::reverse_copy(from, from + sizeof(Source), bytes);
  return read<Source, Result>(bytes);
}

/// Converts adjacent values a vector at a time; the last vector overlaps the one before.
template <typename Source>
BRISKNET_INLINE void read_adjacent(const std::byte* from, Index count, Real* BRISKNET_RESTRICT to) {
  constexpr Index size = sizeof(Source);
  if constexpr (std::is_same_v<Source, Real>) {
    const auto move = [=](Index c) { std::memcpy(to + c, from + c * size, target::vector_bytes); };
    for (Index c = 0; c + lanes < count; c += lanes) move(c);
    move(count - lanes);
  } else {
    for (Index c = 0; c < count; ++c) to[c] = read<Source>(from + c * size);
  }
}

/// Calls `read_row(row index, its address, its place in `to`)` for each selected row.
template <typename ReadRow>
BRISKNET_INLINE void for_each_row(const Matrix& from, Selection rows, Index row_bytes, Block to,
                                  ReadRow read_row) {
  const auto* const base = static_cast<const std::byte*>(from.data);
  const Index stride = from.row_stride;
  if (rows.list == nullptr) {
    for (Index r = 0; r < rows.count; ++r) {
      read_row(rows.first + r, base + (rows.first + r) * stride, to.row(r));
    }
    return;
  }
  // Shuffled rows miss the cache, so ask for them early, even if they belong to the next batch.
  const Index bytes = std::min<Index>(row_bytes, 4096);
  const Index ahead = bytes <= 256 ? 32 : 8192 / bytes;
  const std::int64_t* const list = rows.list + rows.first;
  for (Index r = 0; r < rows.count; ++r) {
    const std::byte* const later =
        base + list[std::min(r + ahead, rows.count + rows.following - 1)] * stride;
    prefetch(later + bytes - 1);
    for (Index at = 0; at + 32 < bytes; at += shortest_cache_line_bytes) prefetch(later + at);
    read_row(list[r], base + list[r] * stride, to.row(r));
  }
}

/// Reads whole squares of a column-major matrix, such as a data frame. Returns how many rows.
Index gather_columns(const Matrix& from, Selection rows, Block to) {
  constexpr Index size = sizeof(Real);
  const bool aligned = (std::bit_cast<Index>(from.data) | from.column_stride) % size == 0;
  if (rows.list != nullptr || from.row_stride != size || from.columns == 1 || !aligned) return 0;
  const Index count = rows.count / lanes * lanes;
  transpose({static_cast<const Real*>(from.data) + rows.first, from.columns, count,
             from.column_stride / size},
            to.data, to.stride);
  return count;
}

template <typename Source>
void gather_as(const Matrix& whole, Selection rows, Index first_column, Block to) {
  const Matrix from{static_cast<const std::byte*>(whole.data) + first_column * whole.column_stride,
                    whole.element,
                    whole.rows,
                    to.columns,
                    whole.row_stride,
                    whole.column_stride};
  constexpr bool as_is = std::is_same_v<Source, Real>;
  constexpr Index size = sizeof(Source);
  const Index columns = from.columns;
  const Index step = from.column_stride;
  const auto read_each = [=](Index, const std::byte* row, Real* out) {
    for (Index c = 0; c < columns; ++c) out[c] = read<Source>(row + c * step);
  };

  if (columns == 1) {
    for_each_row(from, rows, 1, to,
                 [](Index, const std::byte* row, Real* out) { store(out, read<Source>(row)); });
  } else if (step != size) {
    const Index done = as_is ? gather_columns(from, rows, to) : 0;
    const Index rest = rows.count - done;
    for_each_row(from, rows.middle(done, rest), 1, to.middle_rows(done, rest), read_each);
  } else if (columns >= lanes) {
    for_each_row(from, rows, columns * size, to, [=](Index, const std::byte* row, Real* out) {
      read_adjacent<Source>(row, columns, out);
    });
  } else {
    // A short row can be read as one vector if enough rows follow it without a gap.
    const Index followed = from.row_stride == columns * size ? from.rows - lanes : 0;
    for_each_row(from, rows, columns * size, to, [=](Index index, const std::byte* row, Real* out) {
      index < followed ? read_adjacent<Source>(row, lanes, out) : read_each(index, row, out);
    });
  }
}

bool is_plain(const Matrix& matrix) {
  return !matrix.element.swapped && matrix.jumps[0].every == 0;
}

/// The distance in bytes from a row's start to one of its columns.
Index column_offset(const Matrix& matrix, Index column) {
  Index offset = column * matrix.column_stride;
  for (const auto [every, bytes] : matrix.jumps) offset += every == 0 ? 0 : column / every * bytes;
  return offset;
}

/// Takes any byte order and any jumps, one value at a time.
template <typename Source>
void gather_slowly(const Matrix& from, Selection rows, Index first, Index count, Block to) {
  const Index run = from.jumps[0].every == 0 ? from.columns : from.jumps[0].every;
  for (Index r = 0; r < rows.count; ++r) {
    Real* out = to.row(r);
    for (Index c = first; c < first + count;) {
      const auto* at = static_cast<const std::byte*>(from.data);
      Index offset = rows[r] * from.row_stride + column_offset(from, c);
      for (const Index end = std::min((c / run + 1) * run, first + count); c < end; ++c) {
        *out++ = read<Source>(at + offset, from.element.swapped);
        offset += from.column_stride;
      }
    }
  }
}

}  // namespace

ConstBlock view_in_place(const Matrix& from, Selection rows) {
  constexpr Index size = sizeof(Real);
  const bool are_reals = from.element == Element::of<Real>() && is_plain(from) &&
                         from.column_stride == size &&
                         (std::bit_cast<Index>(from.data) | from.row_stride) % size == 0;
  // A block's padding must be readable, which it is if it lies in the next row.
  const bool has_padding =
      from.columns % lanes == 0 || (from.columns >= lanes && rows.first + rows.count < from.rows);
  if (!are_reals || !has_padding || rows.list != nullptr || from.row_stride < from.columns * size)
    return {};
  const Index stride = from.row_stride / size;
  return {static_cast<const Real*>(from.data) + rows.first * stride, rows.count, from.columns,
          stride};
}

void gather(const Matrix& from, Selection rows, Index first_column, Block to) {
  with_type(from.element, [&]<typename Source>(Source) {
    if (is_plain(from)) return gather_as<Source>(from, rows, first_column, to);
    gather_slowly<Source>(from, rows, first_column, to.columns, to);
  });
}

void gather_centred(const Matrix& from, Selection rows, Index column, double mean, Real* to,
                    Index stride) {
  const auto* const values = static_cast<const std::byte*>(from.data) + column_offset(from, column);
  with_type(from.element, [&]<typename Source>(Source) {
    for (Index r = 0; r < rows.count; ++r) {
      const auto value =
          read<Source, double>(values + rows[r] * from.row_stride, from.element.swapped);
      to[r * stride] = static_cast<Real>(value - mean);
    }
  });
}

bool gather_indices(const Matrix& from, Index first, Index limit, std::span<Entry> to) {
  const auto* const values = static_cast<const std::byte*>(from.data);
  bool valid = true;
  with_type(from.element, [&]<typename Source>(Source) {
    for (Index i = 0; i < std::ssize(to); ++i) {
      // A double holds every number below the limit exactly, and rounds no other into range.
      const auto value =
          read<Source, double>(values + (first + i) * from.row_stride, from.element.swapped);
      to[i].index =
          value >= 0 && value < static_cast<double>(limit) ? static_cast<Index>(value) : 0;
      valid &= static_cast<double>(to[i].index) == value;
    }
  });
  return valid;
}

template <typename Source, typename Pattern>
Index SparseReader::refill_from(const Pattern& pattern) {
  const auto* const values = static_cast<const std::byte*>(from_.values.data);
  const Index step = from_.values.column_stride;
  const bool swapped = from_.values.element.swapped;
  const Index stored = std::min(std::ssize(pattern.columns), from_.values.columns);
  const Index columns = from_.columns;
  Index runs = 0;
  Index filled = starts_[0] = 0;
  while (row_ < rows_.count && runs < most_runs && filled < Packing::most_entries) {
    const Index later = std::clamp<Index>(
        pattern.row_starts[rows_[std::min(row_ + 4, rows_.count - 1)]], 0, stored);
    prefetch(pattern.columns.data() + later);
    prefetch(values + later * step);

    const Index start = pattern.row_starts[rows_[row_]];
    const Index end = pattern.row_starts[rows_[row_] + 1];
    const bool in_range =
        start >= 0 && start <= end && end <= stored && read_of_row_ <= end - start;
    valid_ &= in_range;
    const Index begin = in_range ? start + read_of_row_ : 0;
    const Index left = in_range ? end - begin : 0;
    const Index count = std::min(left, Packing::most_entries - filled);
    for (Index i = begin; i < begin + count; ++i) {
      const Index column = pattern.columns[i];
      if (column < 0 || column >= columns) {
        valid_ = false;
        continue;
      }
      entries_[filled++] = {column, read<Source>(values + i * step, swapped)};
    }
    starts_[++runs] = filled;
    read_of_row_ = count == left ? 0 : read_of_row_ + count;
    row_ += count == left ? 1 : 0;
  }
  return runs;
}

Index SparseReader::refill() {
  Index runs = 0;
  with_type(from_.values.element, [&]<typename Source>(Source) {
    runs = std::visit([&](const auto& pattern) { return refill_from<Source>(pattern); },
                      from_.pattern);
  });
  return runs;
}

}  // namespace brisknet::BRISKNET_VARIANT
