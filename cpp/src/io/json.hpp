// Reads JSON that nobody vouches for. A wrong structure throws std::invalid_argument or
// Json::exception, where the library alone would sometimes convert the value.
#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "base/index.hpp"

namespace brisknet::io {

using Json = nlohmann::json;

Json parse_json(std::string_view text);

const Json::array_t& as_list(const Json& value);
const Json::object_t& as_object(const Json& value);
const std::string& as_text(const Json& value);
Index as_integer(const Json& value, Index least = 0, Index most = PTRDIFF_MAX);

/// The library's message, without its code for the error.
std::string cause_of(const Json::exception& error);

}  // namespace brisknet::io
