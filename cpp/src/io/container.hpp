// A JSON record and named tensors in one safetensors file, as docs/models.md lays down.
#pragma once

#include <array>
#include <cstddef>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <string_view>

#include "brisknet/graph.hpp"
#include "io/json.hpp"
#include "platform/buffer.hpp"

namespace brisknet::io {

inline constexpr Index newest_format = 2;

struct Tensor {
  std::string type;  ///< as NumPy names it
  Shape shape;
  Buffer<std::byte> bytes{};

  template <typename Value>
  [[nodiscard]] std::span<const Value> as() const {
    return {reinterpret_cast<const Value*>(bytes.data()), bytes.size() / sizeof(Value)};
  }
};
using Tensors = std::map<std::string, Tensor>;

struct Container {
  Index format;
  Json record;
  Tensors tensors{};
};

/// Reads a file and checks its checksum, or throws Refusal. Nothing beyond the header is read
/// unless the sizes add up. Of an older format, it reads only the record and checks nothing.
Container read_container(const std::filesystem::path& path);

using Checksum = std::array<unsigned char, 32>;
Checksum checksum(std::string_view record, const Tensors& tensors);

/// As in "4,16".
std::string joined(const Shape& shape);

}  // namespace brisknet::io
