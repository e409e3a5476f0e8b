#include "runtime/finite.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <optional>

#include "brisknet/network.hpp"
#include "kernels/gather.hpp"
#include "layers/node.hpp"
#include "system/team.hpp"
#include "system/watch.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

constexpr Index tile_values = 4096;

/// The row-major place of the first value that is not finite, among some rows.
std::optional<Index> first_non_finite(const Matrix& matrix, Index begin, Index end, int part,
                                      Watch& watch) {
  alignas(target::cache_line_bytes) Real values[tile_values] = {};
  const Index width = std::min(matrix.columns, tile_values);
  const Index height = tile_values / padded(width);
  for (Index row = begin; row < end; row += height) {
    for (Index column = 0; column < matrix.columns; column += width) {
      if (watch.interrupts(part, 32 * tile_values)) return {};
      const Index columns = std::min(width, matrix.columns - column);
      const Block tile{values, std::min(height, end - row), columns, padded(width)};
      gather(matrix, {nullptr, row, tile.rows}, column, tile);
      if (all_finite(tile)) continue;
      for (Index i = 0;; ++i) {
        const auto [r, c] = std::div(i, tile.columns);
        if (!std::isfinite(tile.row(r)[c])) return (row + r) * matrix.columns + column + c;
      }
    }
  }
  return {};
}

/// Rows that follow one another without a gap are read as one, since short rows leave lanes idle.
std::optional<Index> first_non_finite(const Matrix& matrix, Share share, Watch& watch) {
  const Index begin = share.begin(matrix.rows);
  const Index end = share.end(matrix.rows);
  const int part = static_cast<int>(share.index);
  if (begin == end || matrix.jumps[0].every != 0 ||
      matrix.row_stride != matrix.columns * matrix.column_stride) {
    return first_non_finite(matrix, begin, end, part, watch);
  }
  Matrix line = matrix;
  line.data = static_cast<const std::byte*>(matrix.data) + begin * matrix.row_stride;
  line.rows = 1;
  line.columns *= end - begin;
  const std::optional<Index> place = first_non_finite(line, 0, 1, part, watch);
  return place ? std::optional(begin * matrix.columns + *place) : place;
}

std::optional<Index> first_non_finite(const Matrix& matrix, int max_threads,
                                      const std::function<void()>& poll) {
  const Index size = matrix.rows * matrix.columns;
  if (matrix.element.kind != Element::Kind::floating || size == 0) return {};
  Team team(static_cast<int>(std::clamp<Index>(size / 500'000, 1, max_threads)));
  Watch watch(poll);
  team.poll_while_waiting(watch);
  std::vector<std::optional<Index>> found(team.size());
  team.run(team.size(), [&](int part) {
    found[part] = first_non_finite(matrix, Share{part, team.size()}, watch);
  });
  watch.rethrow();
  const auto first = std::ranges::find_if(found, &std::optional<Index>::has_value);
  return first == found.end() ? std::nullopt : *first;
}

}  // namespace

void require_finite(const Inputs& inputs, int max_threads, const std::function<void()>& poll) {
  if (const auto* matrix = std::get_if<Matrix>(&inputs)) {
    const std::optional<Index> place = first_non_finite(*matrix, max_threads, poll);
    if (place) throw NonFiniteInput(*place / matrix->columns, *place % matrix->columns);
    return;
  }
  const auto& sparse = std::get<SparseMatrix>(inputs);
  const std::optional<Index> place = first_non_finite(sparse.values, max_threads, poll);
  if (!place) return;
  std::visit(
      [&](const auto& pattern) {
        const auto starts = pattern.row_starts;
        const Index row = std::ranges::upper_bound(starts, *place) - starts.begin() - 1;
        // Values beyond the last row are spare room, not entries.
        if (row < sparse.rows()) throw NonFiniteInput(row, pattern.columns[*place]);
      },
      sparse.pattern);
}

}  // namespace brisknet::BRISKNET_VARIANT
