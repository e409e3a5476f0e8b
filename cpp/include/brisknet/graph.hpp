// The description of a network: plain values, with no weights and no behaviour.
#pragma once

#include <map>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "brisknet/data.hpp"

namespace brisknet {

/// One example's shape: {features}, {length, channels} or {height, width, channels}.
using Shape = std::vector<Index>;

/// Stands for a length that each row decides, as in {free_length, channels} or {free_length}.
inline constexpr Index free_length = -1;
inline bool has_free_length(const Shape& shape) {
  return !shape.empty() && shape[0] == free_length;
}

using Attribute = std::variant<Index, double, std::string, std::vector<Index>>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

/// z = operation(inputs), a = activation(z).
///
/// An operation's name is that of its Python class in snake case, and its attributes are that
/// class's arguments, as in `{"dense", {{"units", 32}}, "relu"}`.
struct Layer {
  std::string operation;
  Attributes attributes{};
  std::string activation = "linear";
  double slope = 0.01;  ///< of "leaky_relu" below zero
  std::string initializer = "auto";
  bool trainable = true;
  double rate_factor = 1;       ///< multiplies the learning rate, except for biases
  double bias_rate_factor = 1;  ///< multiplies the learning rate of biases
  double decay_factor = 1;      ///< multiplies the optimizer's weight decay
  std::string label{};  ///< names the layer in messages, in place of its number and operation
};

/// Values are numbered in the order of their making: the graph's inputs, then each call's result.
using ValueId = Index;

/// One use of a layer. The calls of one layer share its weights.
struct Call {
  Index layer;
  std::vector<ValueId> inputs;
};

struct Graph {
  std::vector<Shape> inputs;
  std::vector<Layer> layers{};
  std::vector<Call> calls{};
  std::vector<ValueId> outputs{};

  /// The graph in which each layer reads the one before.
  static Graph stack(Shape input, std::vector<Layer> stacked);

  /// Adds a layer, calls it on some values, and returns its result.
  ValueId add(Layer layer, std::vector<ValueId> values);
  /// Calls a layer that is there already, and returns its result.
  ValueId call(Index layer, std::vector<ValueId> values);
};

/// One array that a layer owns.
struct ParameterInfo {
  std::string name;
  Shape shape;
  bool statistic;  ///< measured from the data, not learned
  Element element;
};

/// What an operation makes of inputs of certain shapes.
struct Signature {
  Shape output;
  std::vector<ParameterInfo> parameters;  ///< as a float32 network holds them
  Attributes attributes;  ///< with the defaults filled in, and each padding as numbers
};

/// Throws ShapeError if the shapes do not fit, and std::invalid_argument for a bad attribute.
Signature infer(const std::string& operation, const Attributes& attributes,
                std::span<const Shape> inputs);

std::vector<std::string> operation_names();
std::vector<std::string> activation_names();
std::vector<std::string> initializer_names();

}  // namespace brisknet
