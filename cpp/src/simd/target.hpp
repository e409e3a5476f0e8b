// What the compiler's flags say about the vector unit.
#pragma once

#include "platform/cache.hpp"
#include "platform/compiler.hpp"

namespace brisknet::target {

#if defined(__AVX512F__)
inline constexpr const char* isa = "avx512";
inline constexpr int vector_bytes = 64;
inline constexpr int vector_registers = 32;
#elif defined(__AVX2__)
inline constexpr const char* isa = "avx2";
inline constexpr int vector_bytes = 32;
inline constexpr int vector_registers = 16;
#elif !defined(BRISKNET_X86)
inline constexpr const char* isa = "neon";
inline constexpr int vector_bytes = 16;
inline constexpr int vector_registers = 32;
#else
inline constexpr const char* isa = "baseline";
inline constexpr int vector_bytes = 16;
inline constexpr int vector_registers = 15;  // without FMA, one more holds each product
#endif

}  // namespace brisknet::target
