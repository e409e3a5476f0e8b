// What standard C++ cannot say, in the words of each compiler. Clang speaks GCC's dialect, also
// where it poses as MSVC.
#pragma once

#include <cstdint>

#if defined(__x86_64__) || (defined(_M_X64) && !defined(_M_ARM64EC))
#define BRISKNET_X86
#elif !defined(__aarch64__)
#error "brisknet needs a 64-bit build for x86 or Arm, and on Arm it needs GCC or Clang"
#endif

#if defined(_MSC_VER) && !defined(__clang__)
#define BRISKNET_MSVC
#include <intrin.h>
#endif

// Register tiles only work if everything in their inner loops is inlined and unrolled.
// BRISKNET_INLINE_LAMBDA follows a lambda's parameters, and BRISKNET_UNROLL precedes a loop.
#if defined(BRISKNET_MSVC)
#define BRISKNET_INLINE __forceinline
#define BRISKNET_INLINE_LAMBDA [[msvc::forceinline]]
#define BRISKNET_UNROLL  // MSVC has no such hint
#else
#define BRISKNET_INLINE [[gnu::always_inline]] inline
#define BRISKNET_INLINE_LAMBDA __attribute__((always_inline))
#define BRISKNET_UNROLL _Pragma("GCC unroll 16")
#endif

/// Promises that what a pointer reaches is reached through no other.
#define BRISKNET_RESTRICT __restrict

/// Lets other libraries look a function up by its name.
#if defined(_WIN32)
#define BRISKNET_EXPORT __declspec(dllexport)
#else
#define BRISKNET_EXPORT [[gnu::visibility("default")]]
#endif

namespace brisknet {

/// Asks for the cache line at `address`, which need not be valid.
BRISKNET_INLINE void prefetch(const void* address) {
#if defined(BRISKNET_MSVC)
  _mm_prefetch(static_cast<const char*>(address), _MM_HINT_T0);
#else
  __builtin_prefetch(address);
#endif
}

/// Hides a pointer's origin, or GCC works out every address of a tile in advance and spills them.
template <typename Value>
BRISKNET_INLINE void conceal([[maybe_unused]] Value*& pointer) {
#if !defined(BRISKNET_MSVC)
  __asm__("" : "+r"(pointer));
#endif
}

/// The upper 64 bits of a * b.
BRISKNET_INLINE std::uint64_t multiply_high(std::uint64_t a, std::uint64_t b) {
#if defined(BRISKNET_MSVC)
  return __umulh(a, b);
#else
  return static_cast<std::uint64_t>((static_cast<__uint128_t>(a) * b) >> 64);
#endif
}

}  // namespace brisknet
