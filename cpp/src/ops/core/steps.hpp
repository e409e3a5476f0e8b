// Windows that slide over sequences of free lengths, where each row has a geometry of its own.
#pragma once

#include <string_view>

#include "ops/core/schema.hpp"

namespace brisknet::BRISKNET_VARIANT {
/// Applies the shape rule of a window to a signal whose length may be free. `size_name` is as for
/// `slide_window`. The padding "same" is left as that word where it depends on the length.
Inferred infer_over_steps(Inferred (*fixed_rule)(Arguments&, Shapes), std::string_view size_name,
                          Arguments& arguments, Shapes inputs);

enum class Pooling : std::uint8_t { maximum, average };

// The nodes for a ragged input.
NodePointer make_step_convolution(const Site& site);
NodePointer make_step_pool(const Site& site, Pooling pooling);
NodePointer make_global_step_pool(const Site& site, Pooling pooling);

}  // namespace brisknet::BRISKNET_VARIANT
