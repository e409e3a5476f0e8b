// The losses of an objective: which values they read, what data they take, and their nodes.
#pragma once

#include <span>

#include "graph/architecture.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// Where a loss reads the graph: before the activation, if its formula starts from z.
Tap loss_tap(const Architecture& architecture, std::span<const Loss> losses, Index index);

/// A node that adds the loss to each slice's total. With a backward pass, it is that pass's start.
NodePointer make_loss(const Architecture& architecture, std::span<const Loss> losses, Index index,
                      const Layout& given, bool has_backward);

/// Throws std::invalid_argument unless the objective is sound and the data's targets fit it.
void check_targets(const Architecture& architecture, const Objective& objective,
                   const Dataset& data);

/// What the sum of these rows' losses is divided by.
double loss_divisor(const Objective& objective, const Dataset& data, Selection rows);

/// How far apart the slices' totals lie, so that no two threads write to one cache line.
inline Index losses_per_slice(const Objective& objective) {
  return round_up(std::ssize(objective.losses), cache_line_bytes / sizeof(double));
}

/// One loss of a batch: the sum of its slices' totals, in order.
double total_loss(const Batch& batch, Index index);

inline Selection rows_of(const Dataset& data) {
  return {data.rows ? data.rows->data() : nullptr, 0, data.size()};
}

}  // namespace brisknet::BRISKNET_VARIANT
