// What the numeric code offers the rest, once for each precision that it was compiled in.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "brisknet/network.hpp"

namespace brisknet {

struct Variant {
  std::unique_ptr<Network> (*create)(Graph graph, std::uint64_t seed);
  Signature (*infer)(const std::string& operation, const Attributes& attributes,
                     std::span<const Shape> inputs);
  std::vector<std::string> operations, activations, losses, optimizers, initializers;
};

template <Precision>
const Variant& variant();
template <>
const Variant& variant<Precision::float32>();
template <>
const Variant& variant<Precision::float64>();
/// Only in builds for AVX-512.
template <>
const Variant& variant<Precision::bfloat16>();

}  // namespace brisknet
