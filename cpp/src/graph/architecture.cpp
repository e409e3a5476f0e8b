#include "graph/architecture.hpp"

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "base/named.hpp"
#include "platform/buffer.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

[[noreturn]] void refuse_call(const std::string& layer, Shapes shapes, const std::string& cause) {
  std::string message = layer + " got";
  for (const Shape& shape : shapes) message.append(" ").append(describe(shape)).append(",");
  throw ShapeError(message + " but " + cause);
}

}  // namespace

Architecture::Architecture(Graph described) : graph(std::move(described)), shapes_(graph.inputs) {
  require(!graph.inputs.empty() && !graph.outputs.empty(),
          "a network needs an input and an output");
  std::ranges::for_each(graph.inputs, require_size);
  for (Index i = 0; i < input_count(); ++i)
    length_classes.push_back(has_free_length(shapes_[i]) ? lengths.add_input(i) : absent);

  std::map<Index, std::vector<Parameter>> owned;  // by layer
  for (const Call& call : graph.calls) {
    require(call.layer >= 0 && call.layer < std::ssize(graph.layers), "a call names no layer");
    const Layer& layer = graph.layers[call.layer];
    ResolvedCall resolved{&find_named(schemas(), layer.operation, "operation"),
                          {layer.attributes},
                          &find_named(activations(), layer.activation, "activation")};
    std::vector<Shape> inputs(call.inputs.size());
    std::ranges::transform(call.inputs, inputs.begin(),
                           [this](ValueId value) { return shape(value); });
    Inferred inferred;
    try {
      inferred = apply_shape_rule(*resolved.schema, resolved.arguments, inputs);
    } catch (const ShapeError& error) {
      refuse_call(label(call.layer), inputs, error.what());
    }
    if (resolved.schema->reads_tokens && producer(call.inputs[0]) != absent) {
      refuse_call(label(call.layer), inputs,
                  "it reads whole numbers as they are given. Put it straight after an input.");
    }
    const std::vector<Parameter>& shared =
        owned.try_emplace(call.layer, inferred.parameters).first->second;
    if (!std::ranges::equal(shared, inferred.parameters, {}, &Parameter::shape,
                            &Parameter::shape)) {
      refuse_call(label(call.layer), inputs,
                  "its weights have the shapes of an earlier call. Use another layer.");
    }
    std::vector<Index> classes(call.inputs.size());
    std::ranges::transform(call.inputs, classes.begin(),
                           [this](ValueId value) { return length_classes[value]; });
    length_classes.push_back(lengths.add_call(classes, inferred, label(call.layer)));
    shapes_.push_back(inferred.output);
    calls.push_back(std::move(resolved));
  }
  for (const ValueId value : graph.outputs) static_cast<void>(shape(value));

  for (Index layer = 0; layer < std::ssize(graph.layers); ++layer) {
    require(owned.contains(layer), "a layer of the graph is never called");
    for (Parameter& parameter : owned[layer]) {
      Buffer<Real>::check_fits(parameter.count());
      parameter.layer = layer;
      parameter.offset = std::exchange(weights_size, weights_size + parameter.size());
      parameters.push_back(std::move(parameter));
    }
    first_parameters_.push_back(std::ssize(parameters));
  }
  Buffer<Real>::check_fits(weights_size);
}

const Shape& Architecture::shape(ValueId value) const {
  require(value >= 0 && value < std::ssize(shapes_), "a value is used that has not been made");
  return shapes_[value];
}

std::span<const Parameter> Architecture::parameters_of(Index layer) const {
  return {parameters.begin() + first_parameters_[layer],
          parameters.begin() + first_parameters_[layer + 1]};
}

std::string Architecture::label(Index layer) const {
  const Layer& described = graph.layers[layer];
  if (!described.label.empty()) return described.label;
  return std::string("layer ").append(std::to_string(layer)) + " (" + described.operation + ")";
}

ParameterInfo describe(const Parameter& parameter) {
  return {parameter.name, parameter.shape, !parameter.learns(),
          parameter.precise ? Element::of<double>() : Element::of<Real>()};
}

}  // namespace brisknet::BRISKNET_VARIANT
