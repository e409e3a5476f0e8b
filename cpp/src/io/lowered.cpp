#include "io/lowered.hpp"

#include <algorithm>
#include <set>
#include <stdexcept>
#include <string>

#include "base/named.hpp"
#include "base/require.hpp"
#include "io/refusal.hpp"

namespace brisknet::io {
namespace {

// The limits of python/brisknet/_io/_files/networks.py, which gives their reasons.
constexpr double most_calls = 10'000;
constexpr double most_values = 1 << 28;
constexpr double most_pixels = 1 << 24;
constexpr double most_outputs = 1 << 24;
// The core copies a layer's attributes for each call. Without shared layers, no header has so many.
constexpr double most_attribute_items = 1 << 25;

struct NamedPrecision {
  std::string_view name;
  Precision precision;
};
constexpr NamedPrecision precisions[] = {{"float32", Precision::float32},
                                         {"float64", Precision::float64},
                                         {"bfloat16", Precision::bfloat16}};

void check_count(const std::string& what, double count, double limit) {
  if (count <= limit) return;
  throw std::invalid_argument("there are " + with_commas(count) + " " + what +
                              ", and the limit is " + with_commas(limit));
}

const std::string& known_name(const Json& value, const std::vector<std::string>& names,
                              const std::string& kind) {
  const std::string& name = as_text(value);
  if (std::ranges::count(names, name) == 0) throw UnknownName(kind + " " + in_quotes(name));
  return name;
}

Attribute read_attribute(const Json& value) {
  if (value.is_string()) return as_text(value);
  if (value.is_boolean()) return Index{value.get<bool>() ? 1 : 0};
  if (value.is_number_float()) return value.get<double>();
  if (!value.is_array()) return as_integer(value, PTRDIFF_MIN);
  std::vector<Index> list;
  for (const Json& item : value) list.push_back(as_integer(item, PTRDIFF_MIN));
  return list;
}

Layer read_layer(const Json& described) {
  static const auto* const operations = new std::vector(operation_names());
  static const auto* const activations = new std::vector(activation_names());
  // The weights come from the file, so none need be drawn.
  Layer layer{.operation = known_name(described.at("operation"), *operations, "the operation"),
              .initializer = "zeros"};
  for (const auto& [key, value] : as_object(described)) {
    if (key == "attributes") {
      for (const auto& [name, attribute] : as_object(value))
        layer.attributes[name] = read_attribute(attribute);
    } else if (key == "activation") {
      layer.activation = known_name(value, *activations, "the activation");
    } else if (key == "slope") {
      value.get_to(layer.slope);
    } else if (key == "trainable") {
      value.get_to(layer.trainable);
    } else if (key == "rate_factor") {
      value.get_to(layer.rate_factor);
    } else if (key == "bias_rate_factor") {
      value.get_to(layer.bias_rate_factor);
    } else if (key == "decay_factor") {
      value.get_to(layer.decay_factor);
    } else if (key != "operation" && key != "initializer") {
      throw UnknownName("the option " + in_quotes(key) + " of " + in_quotes(layer.operation));
    }
  }
  return layer;
}

Port read_port(const Json& described) {
  Port port{as_text(described.at("name")), {}};
  for (const Json& column : as_list(described.at("columns")))
    port.columns.push_back(as_text(column));
  return port;
}

void require_distinct_names(const std::vector<Port>& ports) {
  std::set<std::string_view> names;
  for (const Port& port : ports) names.insert(port.name);
  require(!ports.empty() && names.size() == ports.size() && !names.contains(""),
          "a graph needs inputs and outputs, each with a name of its own");
}

/// The values in one example, or with a free length in one step.
double size_of(const Shape& shape) {
  double size = 1;
  for (const Index extent : shape) size *= extent == free_length ? 1 : static_cast<double>(extent);
  return size;
}

/// What the limits count.
struct Totals {
  double values = 0;
  double pixels = 0;
  double attribute_items = 0;

  /// The attributes are those of a Signature, in which a padding is a list.
  void add_call(std::span<const Shape> inputs, const Attributes& attributes) {
    Shape first = inputs[0];
    for (const auto& [name, attribute] : attributes) {
      if (const auto* text = std::get_if<std::string>(&attribute))
        attribute_items += static_cast<double>(text->size());
      const auto* list = std::get_if<std::vector<Index>>(&attribute);
      if (list == nullptr) continue;
      attribute_items += static_cast<double>(list->size());
      if (name != "padding" || list->size() != 2 * (first.size() - 1)) continue;
      for (std::size_t axis = 0; axis + 1 < first.size(); ++axis)
        first[axis] = std::max<Index>(first[axis], 1) + (*list)[2 * axis] + (*list)[2 * axis + 1];
      pixels += size_of({first.begin(), first.end() - 1});
    }
    values += size_of(first);
    for (const Shape& shape : inputs.subspan(1)) values += size_of(shape);
    check_count("items in the attributes of all calls", attribute_items, most_attribute_items);
  }
};

Signature infer_call(const Graph& graph, const Call& call, std::span<const Shape> inputs) {
  const Layer& layer = graph.layers[call.layer];
  const std::string label = "layer " + std::to_string(call.layer) + " (" + layer.operation + ")";
  try {
    return infer(layer.operation, layer.attributes, inputs);
  } catch (const ShapeError& error) {
    throw std::invalid_argument(label + " does not fit its inputs: " + error.what());
  } catch (const std::invalid_argument& error) {
    throw std::invalid_argument(label + ": " + error.what());
  }
}

/// Returns the shape of each value.
std::vector<Shape> read_calls(const Json::array_t& calls, Lowered& lowered, Totals& totals) {
  Graph& graph = lowered.graph;
  std::vector<Shape> shapes = graph.inputs;
  lowered.parameters.resize(graph.layers.size());
  std::vector<bool> is_called(graph.layers.size());
  for (const Json& described : calls) {
    require(as_list(described).size() == 2, "a call is a layer and a list of values");
    Call call{as_integer(described[0], 0, std::ssize(graph.layers) - 1), {}};
    std::vector<Shape> inputs;
    for (const Json& value : as_list(described[1])) {
      call.inputs.push_back(as_integer(value, 0, std::ssize(shapes) - 1));
      inputs.push_back(shapes[call.inputs.back()]);
    }
    Signature signature = infer_call(graph, call, inputs);
    totals.add_call(inputs, signature.attributes);
    // The core refuses a later call that needs other parameters, before it allocates any.
    if (!is_called[call.layer]) lowered.parameters[call.layer] = std::move(signature.parameters);
    is_called[call.layer] = true;
    shapes.push_back(std::move(signature.output));
    graph.calls.push_back(std::move(call));
  }
  require(!calls.empty() && std::ranges::count(is_called, false) == 0,
          "a graph needs layers, and must call each");
  return shapes;
}

}  // namespace

Lowered read_lowered(const Json& described) {
  Lowered lowered;
  Graph& graph = lowered.graph;
  const std::string& precision =
      known_name(described.at("precision"), names_in(precisions), "the precision");
  lowered.precision = find_named(precisions, precision, "precision").precision;
  require(described.at("seed").is_number_unsigned(), "the seed must be a whole number");
  described.at("seed").get_to(lowered.seed);

  for (const Json& input : as_list(described.at("inputs"))) {
    Port& port = lowered.inputs.emplace_back(read_port(input));
    const Json::array_t& extents = as_list(input.at("shape"));
    require(!extents.empty() && extents.size() <= 3, "an input has from one to three axes");
    for (const Json& extent : extents)
      port.shape.push_back(extent.is_null() ? free_length : as_integer(extent, 1, INT32_MAX));
    graph.inputs.push_back(port.shape);
  }
  require_distinct_names(lowered.inputs);

  const Json::array_t& layers = as_list(described.at("layers"));
  const Json::array_t& calls = as_list(described.at("calls"));
  check_count("layers", static_cast<double>(std::max(layers.size(), calls.size())), most_calls);
  for (const Json& layer : layers) graph.layers.push_back(read_layer(layer));
  Totals totals;
  const std::vector<Shape> shapes = read_calls(calls, lowered, totals);

  double outputs = 0;
  for (const Json& output : as_list(described.at("outputs"))) {
    Port& port = lowered.outputs.emplace_back(read_port(output));
    graph.outputs.push_back(as_integer(output.at("value"), 0, std::ssize(shapes) - 1));
    port.shape = shapes[graph.outputs.back()];
    if (const Json& threshold = output.at("threshold"); !threshold.is_null())
      port.threshold = threshold.get<double>();
    outputs += size_of(port.shape);
  }
  require_distinct_names(lowered.outputs);

  check_count("values in one example over all layers", totals.values + outputs, most_values);
  check_count("pixels over all convolutions and poolings", totals.pixels, most_pixels);
  check_count("outputs", outputs, most_outputs);
  return lowered;
}

}  // namespace brisknet::io
