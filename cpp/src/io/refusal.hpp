// Why a file is not loaded, and the words that the reasons share.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

namespace brisknet::io {

/// The message continues "load: <path> ".
struct Refusal : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The file names something that a later release added. The message is a noun phrase.
struct UnknownName : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Shortens UTF-8 text that comes from a file, and so may have any length, to about `most` bytes.
inline std::string shortened(std::string_view text, std::size_t most) {
  if (text.size() <= most) return std::string(text);
  while (most > 0 && (text[most] & 0xC0) == 0x80) --most;  // to the start of a character
  return std::string(text.substr(0, most)) + "...";
}

inline std::string in_quotes(std::string_view text) {
  return std::string("'").append(shortened(text, 80)) + "'";
}

/// A whole number as in "16,777,216". It is a double since a file's claims may overflow any
/// integer.
inline std::string with_commas(double number) {
  std::string text = std::to_string(number);
  text.resize(text.find_first_not_of("0123456789"));
  for (auto place = std::ssize(text) - 3; place > 0; place -= 3)
    text.insert(text.begin() + place, ',');
  return text;
}

}  // namespace brisknet::io
