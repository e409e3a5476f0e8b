#pragma once

#include <stdexcept>

namespace brisknet {

/// Throws std::invalid_argument with `message` unless the condition holds.
inline void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

}  // namespace brisknet
