// Control of the core that a thread runs on.
#pragma once

#include <cstdint>

#include "platform/compiler.hpp"

#if defined(BRISKNET_X86)
#include <emmintrin.h>
#endif

namespace brisknet {

/// Tells the core that this is a spin loop.
inline void spin_pause() {
#if defined(BRISKNET_X86)
  _mm_pause();
#else
  __asm__ volatile("isb");
#endif
}

/// Sets how this thread treats subnormal numbers, until the end of the scope. Arithmetic on them is
/// up to a hundred times slower, and the weights and moments of unused inputs decay into them.
class Subnormals {
 public:
  enum Treatment : std::uint8_t { flush, keep };

  explicit Subnormals(Treatment treatment) : saved_(read()) {
    write(treatment == flush ? saved_ | flush_bits : saved_ & ~flush_bits);
  }
  ~Subnormals() { write(saved_); }
  Subnormals(const Subnormals&) = delete;
  Subnormals& operator=(const Subnormals&) = delete;

 private:
#if defined(BRISKNET_X86)
  using Flags = std::uint32_t;
  static constexpr Flags flush_bits = 0x8040;  // MXCSR: flush results, and read inputs as zero
  static Flags read() { return _mm_getcsr(); }
  static void write(Flags flags) { _mm_setcsr(flags); }
#else
  using Flags = std::uint64_t;
  static constexpr Flags flush_bits = Flags{1} << 24;  // FPCR.FZ
  static Flags read() {
    Flags flags = 0;
    __asm__ volatile("mrs %0, fpcr" : "=r"(flags));
    return flags;
  }
  static void write(Flags flags) { __asm__ volatile("msr fpcr, %0" : : "r"(flags) : "memory"); }
#endif
  Flags saved_;
};

}  // namespace brisknet
