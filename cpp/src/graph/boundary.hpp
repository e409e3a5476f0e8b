// The nodes that move rows between the caller's memory and the workspace.
#pragma once

#include "ops/core/node.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// Reads one of the batch's inputs. If it `checks`, it reports values that are not finite.
NodePointer make_reader(const Layout& layout, Index input, bool checks);
/// Writes one of the batch's outputs.
NodePointer make_writer(const Layout& layout, Index output);

}  // namespace brisknet::BRISKNET_VARIANT
