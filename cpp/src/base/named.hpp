// Look-ups in the tables of activations, losses, update rules and initializers.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace brisknet {

template <typename Table>
std::vector<std::string> names_in(const Table& table) {
  std::vector<std::string> names;
  names.reserve(std::size(table));
  for (const auto& entry : table) names.emplace_back(entry.name);
  return names;
}

template <typename Table>
const auto& find_named(const Table& table, std::string_view name, std::string_view kind) {
  for (const auto& entry : table) {
    if (entry.name == name) return entry;
  }
  std::string message = "unknown ";
  message.append(kind).append(" '").append(name).append("'; use one of:");
  for (const auto& entry : table) message.append(" ").append(entry.name);
  throw std::invalid_argument(message);
}

}  // namespace brisknet
