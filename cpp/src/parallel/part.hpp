#pragma once

#include <algorithm>

#include "base/index.hpp"

namespace brisknet {

/// Consecutive rows or columns.
struct Range {
  Index first;
  Index count;

  [[nodiscard]] Index end() const { return first + count; }
};

/// One of `count` equal parts of a job.
struct Part {
  Index index = 0;
  Index count = 1;

  [[nodiscard]] Index begin(Index total) const { return index == 0 ? 0 : total * index / count; }
  [[nodiscard]] Index end(Index total) const {
    return count == 1 ? total : total * (index + 1) / count;
  }

  /// This part of `total` things that may be divided only at multiples of `unit`.
  [[nodiscard]] Range of(Index total, Index unit) const {
    if (count == 1) return {0, total};
    const Index units = ceil_div(total, unit);
    const Index first = begin(units) * unit;
    return {first, std::max<Index>(0, std::min(end(units) * unit, total) - first)};
  }
};

}  // namespace brisknet
