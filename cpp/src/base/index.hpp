// The type of every size and position, and its arithmetic.
#pragma once

#include <cstddef>

namespace brisknet {

using Index = std::ptrdiff_t;

/// An index that points at nothing.
inline constexpr Index absent = -1;

constexpr Index ceil_div(Index value, Index divisor) { return (value + divisor - 1) / divisor; }
constexpr Index round_up(Index value, Index step) { return ceil_div(value, step) * step; }
/// The size of equal parts of `total` that are at most `limit`, which `step` must divide.
constexpr Index even_part(Index total, Index limit, Index step) {
  return total <= limit ? total : round_up(ceil_div(total, ceil_div(total, limit)), step);
}

}  // namespace brisknet
