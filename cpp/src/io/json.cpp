#include "io/json.hpp"

#include <stdexcept>

#include "base/require.hpp"
#include "io/refusal.hpp"

namespace brisknet::io {
namespace {

constexpr int deepest_json = 1000;  // as far as Python's parser recurses

/// The library has no such limit, and takes some 80 bytes of memory for each opening bracket.
void check_nesting(std::string_view text) {
  int depth = 0;
  bool in_string = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '\\') ++i;
    if (c == '"') in_string = !in_string;
    if (in_string) continue;
    if (c == '[' || c == '{') ++depth;
    if (c == ']' || c == '}') --depth;
    require(depth <= deepest_json, "it is nested more than 1,000 deep");
  }
}

void require_type(bool holds, const std::string& wanted, const Json& value) {
  if (holds) return;
  const std::string found = value.is_number() ? value.dump() : value.type_name();
  throw std::invalid_argument("expected " + wanted + ", but found " + found);
}

}  // namespace

Json parse_json(std::string_view text) {
  check_nesting(text);
  // The library would take a zero byte for the end, and ignore what follows.
  require(text.find('\0') == std::string_view::npos, "it holds a zero byte");
  return Json::parse(text);
}

const Json::array_t& as_list(const Json& value) {
  require_type(value.is_array(), "a list", value);
  return value.get_ref<const Json::array_t&>();
}

const Json::object_t& as_object(const Json& value) {
  require_type(value.is_object(), "an object", value);
  return value.get_ref<const Json::object_t&>();
}

const std::string& as_text(const Json& value) {
  require_type(value.is_string(), "text", value);
  return value.get_ref<const std::string&>();
}

Index as_integer(const Json& value, Index least, Index most) {
  const bool overflows = value.is_number_unsigned() && value.get<std::uint64_t>() > PTRDIFF_MAX;
  if (!value.is_number_integer() || overflows || value.get<Index>() < least ||
      value.get<Index>() > most) {
    require_type(false, "an integer from " + std::to_string(least) + " to " + std::to_string(most),
                 value);
  }
  return value.get<Index>();
}

std::string cause_of(const Json::exception& error) {
  const std::string_view message = error.what();
  return std::string(message.substr(message.find(' ') + 1));
}

}  // namespace brisknet::io
