#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "brisknet/graph.hpp"
#include "simd/real.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// Reads an operation's attributes. One of the wrong type or range throws std::invalid_argument.
struct Arguments {
  Attributes values;

  [[nodiscard]] Index integer(std::string_view name, Index least = 1, Index most = INT32_MAX) const;
  [[nodiscard]] bool flag(std::string_view name) const { return integer(name, 0, 1) == 1; }
  /// A list of `count` integers, for which a single one may stand. A count of 0 allows any length.
  [[nodiscard]] std::vector<Index> integers(std::string_view name, Index count, Index least = 1,
                                            Index most = INT32_MAX) const;
  /// Any finite number.
  [[nodiscard]] double real(std::string_view name) const;
  /// Empty if the attribute is not text.
  [[nodiscard]] std::string text(std::string_view name) const;

 private:
  [[nodiscard]] const Attribute& at(std::string_view name) const;
};

}  // namespace brisknet::BRISKNET_VARIANT
