#pragma once

#include <span>
#include <vector>

#include "brisknet/network.hpp"
#include "graph/lengths.hpp"
#include "ops/core/schema.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// A graph that has been checked, with the shape of every value and the table of parameters.
class Architecture {
 public:
  explicit Architecture(Graph described);

  struct ResolvedCall {
    const Schema* schema;
    Arguments arguments;  ///< as the shape rule has left them
    const Activation* activation;
  };

  [[nodiscard]] Index input_count() const { return std::ssize(graph.inputs); }
  /// The call that makes a value, or `absent` for an input.
  [[nodiscard]] Index producer(ValueId value) const {
    return value < input_count() ? absent : value - input_count();
  }
  /// Throws std::invalid_argument unless there is such a value.
  [[nodiscard]] const Shape& shape(ValueId value) const;
  [[nodiscard]] std::span<const Parameter> parameters_of(Index layer) const;

  /// Names a layer in messages.
  [[nodiscard]] std::string label(Index layer) const;

  Graph graph;
  std::vector<ResolvedCall> calls;
  std::vector<Parameter> parameters;  ///< layer by layer
  Index weights_size = 0;             ///< with padding
  Lengths lengths;
  std::vector<Index> length_classes;  ///< of each value, or `absent` if its shape is fixed

 private:
  std::vector<Shape> shapes_;
  std::vector<Index> first_parameters_{0};  // of each layer, then the end
};

ParameterInfo describe(const Parameter& parameter);

}  // namespace brisknet::BRISKNET_VARIANT
