// Reads the caller's data, whatever its type and strides, into blocks of Real.
#pragma once

#include <cstdint>
#include <span>

#include "brisknet/data.hpp"
#include "kernels/block.hpp"
#include "kernels/product.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// Rows of a data set: those in a list, or else consecutive ones.
struct Selection {
  const std::int64_t* list = nullptr;
  Index first = 0;
  Index count = 0;
  Index following = 0;  ///< how many more the list holds

  [[nodiscard]] Index operator[](Index i) const {
    return list == nullptr ? first + i : list[first + i];
  }
  [[nodiscard]] Selection middle(Index start, Index size) const {
    return {list, first + start, size, following + count - start - size};
  }
};

/// Reads the columns from `first_column` on, as many as `to` has.
void gather(const Matrix& from, Selection rows, Index first_column, Block to);

/// The range of a row's values within `from.values`.
struct Range {
  Index begin;
  Index end;
};
Range stored_range(const SparseMatrix& from, Index row);

/// Reads stored values from `first` on, as many as `to` holds.
void gather(const SparseMatrix& from, Index first, std::span<Entry> to);

/// Calls `visit` with a row's entries, a bounded number at a time.
template <typename Visit>
void for_each_run(const SparseMatrix& from, Index row, Visit visit) {
  constexpr Index capacity = 256;
  Entry entries[capacity];
  const Range range = stored_range(from, row);
  for (Index first = range.begin; first < range.end; first += capacity) {
    const std::span<Entry> run(entries, std::min(capacity, range.end - first));
    gather(from, first, run);
    visit(run);
  }
}

}  // namespace brisknet::BRISKNET_VARIANT
