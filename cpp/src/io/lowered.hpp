// The graph that a model file carries for the core.
#pragma once

#include <cstdint>
#include <vector>

#include "brisknet/model.hpp"
#include "io/json.hpp"

namespace brisknet::io {

struct Lowered {
  Graph graph{};
  Precision precision = Precision::float32;
  std::uint64_t seed = 0;
  std::vector<Port> inputs{};
  std::vector<Port> outputs{};
  std::vector<std::vector<ParameterInfo>> parameters{};  ///< of each layer
};

/// Works out the shapes and holds them to the limits, without building a network. Throws
/// UnknownName, or what the functions of json.hpp throw.
Lowered read_lowered(const Json& described);

}  // namespace brisknet::io
