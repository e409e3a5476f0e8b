#include "ops/core/arguments.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace brisknet::BRISKNET_VARIANT {
namespace {

[[noreturn]] void refuse_attribute(std::string_view name, const std::string& wanted) {
  throw std::invalid_argument("the attribute '" + std::string(name) + "' must be " + wanted);
}

}  // namespace

const Attribute& Arguments::at(std::string_view name) const {
  const auto found = values.find(name);
  if (found == values.end()) refuse_attribute(name, "given");
  return found->second;
}

Index Arguments::integer(std::string_view name, Index least, Index most) const {
  return integers(name, 1, least, most)[0];
}

std::vector<Index> Arguments::integers(std::string_view name, Index count, Index least,
                                       Index most) const {
  std::vector<Index> list;
  if (const auto* one = std::get_if<Index>(&at(name))) list.assign(std::max<Index>(count, 1), *one);
  if (const auto* many = std::get_if<std::vector<Index>>(&at(name))) list = *many;
  const auto in_range = [=](Index value) { return value >= least && value <= most; };
  if (list.empty() || (count > 0 && std::ssize(list) != count) ||
      !std::ranges::all_of(list, in_range)) {
    refuse_attribute(name, (count == 1 ? "an integer" : "an integer, or one for each place,") +
                               (" from " + std::to_string(least) + " to " + std::to_string(most)));
  }
  return list;
}

double Arguments::real(std::string_view name) const {
  if (const auto* whole = std::get_if<Index>(&at(name))) return static_cast<double>(*whole);
  const auto* number = std::get_if<double>(&at(name));
  if (number == nullptr || !std::isfinite(*number)) refuse_attribute(name, "a finite number");
  return *number;
}

std::string Arguments::text(std::string_view name) const {
  const auto* value = std::get_if<std::string>(&at(name));
  return value == nullptr ? "" : *value;
}

}  // namespace brisknet::BRISKNET_VARIANT
