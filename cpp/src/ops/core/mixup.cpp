#include "ops/core/mixup.hpp"

#include <algorithm>
#include <variant>

namespace brisknet::BRISKNET_VARIANT {
namespace {

bool has_nonzero(const Matrix& matrix, Range rows) {
  constexpr Index most = 64;
  alignas(64) Real values[most];
  for (Index row = rows.first; row < rows.first + rows.count; ++row) {
    for (Index first = 0; first < matrix.columns; first += most) {
      const Index count = std::min(most, matrix.columns - first);
      gather(matrix, {nullptr, row, 1}, first, {values, 1, count, most});
      if (std::any_of(values, values + count, [](Real value) { return value != 0; })) return true;
    }
  }
  return false;
}

bool gives_weight(const Target& target, Index row) {
  if (!target.weights.empty() && target.weights[row] == 0) return false;
  if (!target.term_weights) return true;
  if (const auto* steps = std::get_if<Sequences>(&*target.term_weights))
    return has_nonzero((*steps)[row], {0, steps->length(row)});
  return has_nonzero(std::get<Matrix>(*target.term_weights), {row, 1});
}

bool has_weight(const Batch& batch, Index position) {
  if (batch.objective == nullptr) return true;
  for (Index i = 0; i < std::ssize(batch.objective->losses); ++i) {
    if (batch.objective->losses[i].weight > 0 &&
        gives_weight(batch.data->targets[i], batch.rows[position])) {
      return true;
    }
  }
  return false;
}

}  // namespace

bool is_blended(const Batch& batch, Index position) {
  return has_weight(batch, position) && has_weight(batch, batch.partner(position));
}

}  // namespace brisknet::BRISKNET_VARIANT
