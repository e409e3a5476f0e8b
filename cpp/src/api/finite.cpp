#include "api/finite.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <optional>

#include "brisknet/network.hpp"
#include "kernels/gather.hpp"
#include "parallel/part.hpp"
#include "parallel/poller.hpp"
#include "parallel/team.hpp"
#include "platform/buffer.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

constexpr Index tile_values = 4096;

/// The row-major place of the first value that is not finite, among some rows.
std::optional<Index> first_non_finite(const Matrix& matrix, Index begin, Index end, int thread,
                                      Real* values, Poller& poller) {
  const Index width = std::min(matrix.columns, tile_values);
  const Index height = tile_values / padded(width);
  for (Index row = begin; row < end; row += height) {
    for (Index column = 0; column < matrix.columns; column += width) {
      if (poller.interrupts(thread, 32 * tile_values)) return {};
      const Index columns = std::min(width, matrix.columns - column);
      const Block tile{values, std::min(height, end - row), columns, padded(width)};
      gather(matrix, {nullptr, row, tile.rows}, column, tile);
      if (all_finite(tile)) continue;
      for (Index i = 0;; ++i) {
        const Index r = i / tile.columns, c = i % tile.columns;
        if (!std::isfinite(tile.row(r)[c])) return (row + r) * matrix.columns + column + c;
      }
    }
  }
  return {};
}

/// Rows that follow one another without a gap are read as one, since short rows leave lanes idle.
std::optional<Index> first_non_finite(const Matrix& matrix, Part part, Real* tile, Poller& poller) {
  const Index begin = part.begin(matrix.rows);
  const Index end = part.end(matrix.rows);
  const int thread = static_cast<int>(part.index);
  if (begin == end || matrix.jumps[0].every != 0 ||
      matrix.row_stride != matrix.columns * matrix.column_stride) {
    return first_non_finite(matrix, begin, end, thread, tile, poller);
  }
  Matrix line = matrix;
  line.data = static_cast<const std::byte*>(matrix.data) + begin * matrix.row_stride;
  line.rows = 1;
  line.columns *= end - begin;
  const std::optional<Index> place = first_non_finite(line, 0, 1, thread, tile, poller);
  return place ? std::optional(begin * matrix.columns + *place) : place;
}

std::optional<Index> first_non_finite(const Matrix& matrix, const Threading& threading) {
  const Index size = matrix.rows * matrix.columns;
  if (matrix.element.kind != Element::Kind::floating || size == 0) return {};
  Team team(static_cast<int>(
      std::clamp<Index>(size / tuning::least_values_to_scan_per_thread, 1, threading.max_threads)));
  Poller poller(threading.poll);
  const Index room = std::min(tile_values, matrix.rows * padded(matrix.columns));
  const Buffer<Real> tiles(room * team.size());
  std::vector<std::optional<Index>> found(team.size());
  const auto scan = [&](Part part, int thread) {
    found[part.index] = first_non_finite(matrix, part, tiles.data() + thread * room, poller);
  };
  team.share(team.size(), team.size(), scan, &poller);
  poller.rethrow();
  const auto first =
      std::ranges::find_if(found, [](const auto& place) { return place.has_value(); });
  return first == found.end() ? std::nullopt : *first;
}

/// The column that it reports counts through the steps of the row.
void require_finite_steps(const Sequences& sequences, Index index, const Threading& threading) {
  const auto starts = sequences.starts;
  const Index channels = sequences.steps.columns;
  if (starts.empty()) {
    for (Index row = 0; row < sequences.count; ++row) {
      const std::optional<Index> place = first_non_finite(sequences[row], threading);
      if (place) throw NonFiniteInput(index, row, *place);
    }
  } else if (const std::optional<Index> place = first_non_finite(sequences.steps, threading)) {
    const Index row = std::ranges::upper_bound(starts, *place / channels) - starts.begin() - 1;
    throw NonFiniteInput(index, row, *place - starts[row] * channels);
  }
}

}  // namespace

void require_finite(const Input& input, Index index, const Threading& threading) {
  if (const auto* sequences = std::get_if<Sequences>(&input))
    return require_finite_steps(*sequences, index, threading);
  if (const auto* matrix = std::get_if<Matrix>(&input)) {
    const std::optional<Index> place = first_non_finite(*matrix, threading);
    if (place) throw NonFiniteInput(index, *place / matrix->columns, *place % matrix->columns);
    return;
  }
  const auto& sparse = std::get<SparseMatrix>(input);
  const std::optional<Index> place = first_non_finite(sparse.values, threading);
  if (!place) return;
  std::visit(
      [&](const auto& pattern) {
        const auto starts = pattern.row_starts;
        const Index row =
            std::upper_bound(starts.begin(), starts.end(), *place) - starts.begin() - 1;
        // Values beyond the last row are spare room, not entries.
        if (row < sparse.rows() && *place < std::ssize(pattern.columns))
          throw NonFiniteInput(index, row, pattern.columns[*place]);
      },
      sparse.pattern);
}

}  // namespace brisknet::BRISKNET_VARIANT
