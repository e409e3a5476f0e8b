// Which vector instructions this CPU has and this operating system allows.
#pragma once

#include <span>
#include <string_view>

namespace brisknet {

/// The names of the builds that run here, best first.
std::span<const char* const> supported_isas();

/// Whether AVX-512 runs here, with its instructions for bfloat16.
bool supports_bfloat16();

/// Whether the build of this name may multiply bytes by VNNI, or by Arm's dot products. Setting
/// BRISKNET_DOT_PRODUCTS to 0 says no, so that the forms for older CPUs can be tested and timed.
bool uses_dot_products(std::string_view isa);

}  // namespace brisknet
