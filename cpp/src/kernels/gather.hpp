// Reads the caller's data, whatever its type and strides, into blocks of Real.
#pragma once

#include <cstdint>
#include <span>

#include "brisknet/data.hpp"
#include "kernels/block.hpp"
#include "kernels/scratch.hpp"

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

/// The rows where they lie, if they are a block of Real already. Otherwise its data is null.
ConstBlock view_in_place(const Matrix& from, Selection rows);

/// Reads one column, less `mean`, to `to[row * stride]`. The difference is taken in double.
void gather_centred(const Matrix& from, Selection rows, Index column, double mean, Real* to,
                    Index stride);

/// Reads a column of whole numbers, from its row `first` on, into the entries' indices. Returns
/// whether all were from 0 to below `limit`. Any other value is read as 0.
bool gather_indices(const Matrix& from, Index first, Index limit, std::span<Entry> to);

/// Reads the entries of sparse rows, a bounded number at a time.
///
/// The caller's code may overwrite the indices at any time, so each is checked as it is read, and
/// what is out of range is left out.
class SparseReader {
 public:
  SparseReader(const SparseMatrix& from, Selection rows, Packing& packing)
      : from_(from), rows_(rows), entries_(packing.entries) {}

  /// Whether every index read so far was in range.
  [[nodiscard]] bool valid() const { return valid_; }

  /// Calls `visit(place among the rows, entries)` in order. A long row comes in several runs.
  template <typename Visit>
  void for_each_run(Visit visit) {
    while (row_ < rows_.count) {
      const Index first = row_;
      const Index runs = refill();
      for (Index i = 0; i < runs; ++i) {
        visit(first + i, std::span<const Entry>(entries_ + starts_[i], entries_ + starts_[i + 1]));
      }
    }
  }

 private:
  static constexpr Index most_runs = 64;

  /// Returns the number of runs read.
  Index refill();
  template <typename Source, typename Pattern>
  Index refill_from(const Pattern& pattern);

  const SparseMatrix& from_;
  Selection rows_;
  Index row_ = 0;
  Index read_of_row_ = 0;
  bool valid_ = true;
  Entry* entries_;
  Index starts_[most_runs + 1];
};

}  // namespace brisknet::BRISKNET_VARIANT
