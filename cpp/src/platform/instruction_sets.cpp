#include "platform/instruction_sets.hpp"

#include <array>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <initializer_list>

#include "platform/compiler.hpp"

#if defined(__linux__) && !defined(BRISKNET_X86)
#include <sys/auxv.h>
#endif

namespace brisknet {

#if defined(BRISKNET_X86)
namespace {

struct Registers {
  std::uint32_t eax, ebx, ecx, edx;
};

Registers cpuid(int leaf, int subleaf = 0) {
#if defined(BRISKNET_MSVC)
  std::array<int, 4> answer{};
  __cpuidex(answer.data(), leaf, subleaf);
  return std::bit_cast<Registers>(answer);
#else
  Registers answer{};
  __asm__("cpuid"
          : "=a"(answer.eax), "=b"(answer.ebx), "=c"(answer.ecx), "=d"(answer.edx)
          : "a"(leaf), "c"(subleaf));
  return answer;
#endif
}

/// XCR0, whose bits say which registers the operating system saves when it switches threads.
std::uint32_t saved_registers() {
#if defined(BRISKNET_MSVC)
  return static_cast<std::uint32_t>(_xgetbv(0));
#else
  std::uint32_t low = 0;
  // Volatile, so that it is not moved above the check that the instruction exists.
  __asm__ volatile("xgetbv" : "=a"(low) : "c"(0) : "edx");
  return low;
#endif
}

bool has(std::uint32_t flags, std::initializer_list<int> bits) {
  std::uint32_t wanted = 0;
  for (const int bit : bits) wanted |= std::uint32_t{1} << bit;
  return (flags & wanted) == wanted;
}

/// Each level includes those before it.
enum class Level : std::uint8_t { baseline, avx2, avx512, avx512_bf16 };

// MSVC's options for AVX2 and AVX-512 also let it use BMI and AVX-512 CD, so those are required.
Level read_level() {
  if (cpuid(0).eax < 7) return Level::baseline;
  if (!has(cpuid(1).ecx, {12, 27, 28})) return Level::baseline;  // FMA, XGETBV, AVX
  const std::uint32_t saved = saved_registers();
  const Registers extended = cpuid(7);
  if (!has(saved, {1, 2})) return Level::baseline;                   // XMM, YMM
  if (!has(extended.ebx, {3, 5, 8})) return Level::baseline;         // BMI1, AVX2, BMI2
  if (!has(saved, {5, 6, 7})) return Level::avx2;                    // masks, and all of ZMM
  if (!has(extended.ebx, {16, 17, 28, 30, 31})) return Level::avx2;  // F, DQ, CD, BW, VL
  return extended.eax >= 1 && has(cpuid(7, 1).eax, {5}) ? Level::avx512_bf16 : Level::avx512;
}

/// Read once, since a virtual machine takes microseconds over each CPUID.
Level cpu_level() {
  static const Level level = read_level();
  return level;
}

bool has_dot_products(std::string_view isa) {
  static const bool wide = cpu_level() >= Level::avx512 && has(cpuid(7).ecx, {11});
  static const bool narrow =
      cpu_level() >= Level::avx2 && cpuid(7).eax >= 1 && has(cpuid(7, 1).eax, {4});
  return isa == "avx512" ? wide : isa == "avx2" && narrow;
}

}  // namespace

std::span<const char* const> supported_isas() {
  static constexpr std::array names{"avx512", "avx2", "baseline"};
  if (cpu_level() >= Level::avx512) return names;
  return std::span(names).last(cpu_level() == Level::avx2 ? 2 : 1);
}

bool supports_bfloat16() { return cpu_level() == Level::avx512_bf16; }
#else
std::span<const char* const> supported_isas() {
  static constexpr std::array names{"neon"};
  return names;
}

bool supports_bfloat16() { return false; }

namespace {
bool has_dot_products(std::string_view /*isa*/) {
#if defined(__ARM_FEATURE_DOTPROD)
  return true;
#elif defined(__linux__)
  constexpr unsigned long dot_products = 1 << 20;  // HWCAP_ASIMDDP, which old headers lack
  return (getauxval(AT_HWCAP) & dot_products) != 0;
#else
  return false;
#endif
}
}  // namespace
#endif

bool uses_dot_products(std::string_view isa) {
  const char* const setting = std::getenv("BRISKNET_DOT_PRODUCTS");
  return (setting == nullptr || std::string_view(setting) != "0") && has_dot_products(isa);
}

}  // namespace brisknet
