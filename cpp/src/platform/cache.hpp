#pragma once

#include "platform/compiler.hpp"

namespace brisknet {

/// What threads must keep between the data that they write, and what buffers are aligned to.
/// Apple's processors have lines of 128 bytes. Other Arm processors mostly have 64, but take the
/// same layout, so that there is one Arm build to test.
#if defined(BRISKNET_X86)
inline constexpr int cache_line_bytes = 64;
#else
inline constexpr int cache_line_bytes = 128;
#endif

/// Prefetches this far apart miss no line on any processor.
inline constexpr int shortest_cache_line_bytes = 64;

}  // namespace brisknet
