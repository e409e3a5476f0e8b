// Counter-based random numbers: each is a pure function of the seed and of what it is for, so any
// thread can draw any of them, and a saved model resumes from two counters.
#pragma once

#include <cstdint>

#include "base/index.hpp"
#include "platform/compiler.hpp"

namespace brisknet {

struct Key {
  std::uint64_t bits = 0;

  /// The `index`-th output of SplitMix64 from this key, itself usable as a key.
  [[nodiscard]] constexpr Key operator[](std::uint64_t index) const {
    std::uint64_t x = bits + (index + 1) * 0x9E3779B97F4A7C15;
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
    x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
    return {x ^ (x >> 31)};
  }

  /// Uniform in [0, count).
  [[nodiscard]] Index below(Index count) const {
    return static_cast<Index>(multiply_high(bits, count));
  }

  /// Uniform in (0, 1).
  [[nodiscard]] double fraction() const {
    return (static_cast<double>(bits >> 12) + 0.5) * 0x1p-52;
  }

  /// 32 bits per element from Wellons's lowbias32 hash, which vectorises where SplitMix64 cannot.
  [[nodiscard]] constexpr std::uint32_t element(std::uint32_t index) const {
    std::uint32_t x = static_cast<std::uint32_t>(bits) + index * 0x9E3779B9;
    x = (x ^ (x >> 16)) * 0x7FEB352D;
    x = (x ^ (x >> 15)) * 0x846CA68B;
    return x ^ (x >> 16);
  }
};

/// The first index under a seed.
struct Stream {
  enum : std::uint8_t { initial_weights, shuffling, noise };
};

}  // namespace brisknet
