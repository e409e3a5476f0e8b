#pragma once

#include "ops/core/work.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// Whether mixup blends the row at this position with its partner. A row to which every loss gives
/// the weight 0 must not reach a loss through its partner, so both stay as they are.
[[nodiscard]] bool is_blended(const Batch& batch, Index position);

}  // namespace brisknet::BRISKNET_VARIANT
