// What the numeric code offers the rest, once for each precision that it was compiled in.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "brisknet/network.hpp"

namespace brisknet {

struct Variant {
  std::unique_ptr<Network> (*create)(Shape input, std::vector<Layer> layers, std::uint64_t seed);
  std::vector<std::string> activations, losses, optimizers, initializers;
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
