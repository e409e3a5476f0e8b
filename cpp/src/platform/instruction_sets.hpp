// Which vector instructions this CPU has and this operating system allows.
#pragma once

#include <span>

namespace brisknet {

/// The names of the builds that run here, best first.
std::span<const char* const> supported_isas();

/// Whether AVX-512 runs here, with its instructions for bfloat16.
bool supports_bfloat16();

}  // namespace brisknet
