// The nodes that move rows between the caller's memory and the workspace.
#pragma once

#include "ops/core/node.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// Reads one of the batch's inputs. If it `checks`, it reports values that are not finite. If it
/// `writes_delta`, the input's gradient goes to the output of the same number.
NodePointer make_reader(const Layout& layout, Index input, bool checks, bool writes_delta);
/// Writes one of the batch's outputs.
NodePointer make_writer(const Layout& layout, Index output);

/// Reads these rows of dense data, as many columns as `to` has, into a layout of one line or steps.
void read_rows(const Input& data, const Work& work, const Layout& layout, Index first_column,
               Block to);

/// Starts a pass of a Jacobian: each row becomes 1 in one column, and 0 in the others.
void fill_with_unit_vector(Block block, Index direction);

}  // namespace brisknet::BRISKNET_VARIANT
