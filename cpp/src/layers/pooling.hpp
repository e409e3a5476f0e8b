#pragma once

#include "layers/node.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// The layout of a max-pool's result, after checking its window.
Layout max_pooled(const Layout& input, const MaxPool& pool);

}  // namespace brisknet::BRISKNET_VARIANT
