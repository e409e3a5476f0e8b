#include "graph/weights.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/named.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

/// Weights have the variance gain / fan, where the fan mixes a unit's inputs and outputs.
struct Initializer {
  std::string_view name;
  double gain;
  double share_of_outputs;
  bool normal;
};

constexpr Initializer initializer_table[] = {
    {"he_normal", 2, 0, true},       {"he_uniform", 2, 0, false},
    {"glorot_normal", 1, 0.5, true}, {"glorot_uniform", 1, 0.5, false},
    {"lecun_normal", 1, 0, true},    {"zeros", 0, 0, false},
};

/// For each layer, the first activation that its output meets before other weights. Where a value
/// has several readers, the first counts.
std::vector<const Activation*> activations_ahead(const Architecture& architecture) {
  const Graph& graph = architecture.graph;
  std::vector<const Activation*> after_value(graph.inputs.size() + graph.calls.size(),
                                             activations().data());
  std::vector<const Activation*> after_layer(graph.layers.size());
  for (Index index = std::ssize(graph.calls) - 1; index >= 0; --index) {
    const Call& call = graph.calls[index];
    const Activation* own = architecture.calls[index].activation;
    if (own->is_linear()) own = after_value[architecture.input_count() + index];
    after_layer[call.layer] = own;
    if (graph.layers[call.layer].operation == "prelu")
      own = &find_named(activations(), "leaky_relu", "activation");
    const bool has_weights =
        std::ranges::any_of(architecture.parameters_of(call.layer),
                            [](const Parameter& parameter) { return parameter.fan_out > 0; });
    for (const ValueId input : call.inputs)
      after_value[input] = has_weights ? activations().data() : own;
  }
  return after_layer;
}

/// Calls `visit(index as users see it, value)` for each of a parameter's values.
template <typename Value, typename Visit>
void for_each_value(const Parameter& parameter, Value* buffer, Visit visit) {
  const BlockOf<Value> block = ParameterUse(parameter).in(buffer);
  for (Index r = 0; r < (parameter.precise ? 1 : block.rows); ++r) {
    Value* const row = block.row(r);
    if (parameter.transposed) {
      for (Index c = 0; c < block.columns; ++c) visit(c * block.rows + r, row[c]);
      continue;
    }
    const Index width = parameter.shape.back() / parameter.column_groups;
    for (Index group = 0; group < parameter.column_groups; ++group) {
      const Index first = (r * parameter.column_groups + group) * width;
      for (Index c = 0; c < width; ++c) visit(first + c, row[group * padded(width) + c]);
    }
  }
}

/// Each weight's key follows from its place as users see it, so every layout draws the same.
void draw(const Parameter& parameter, double deviation, bool normal, Key key, Real* weights) {
  if (deviation == 0) return;
  for_each_value(parameter, weights, [=](Index index, Real& weight) {
    const Key own = key[index];
    const double unit = normal ? std::sqrt(-2 * std::log(own.fraction())) *
                                     std::cos(2 * std::numbers::pi * own[0].fraction())
                               : (2 * own.fraction() - 1) * std::numbers::sqrt3;
    weight = static_cast<Real>(unit * deviation);
  });
}

}  // namespace

std::vector<std::string> initializers() {
  std::vector<std::string> names = names_in(initializer_table);
  names.insert(names.begin(), "auto");
  return names;
}

Buffer<Real> initial_weights(const Architecture& architecture, Key seed) {
  Buffer<Real> weights(architecture.weights_size);
  const std::vector<const Activation*> ahead = activations_ahead(architecture);
  for (std::size_t index = 0; index < architecture.parameters.size(); ++index) {
    const Parameter& parameter = architecture.parameters[index];
    const Key key = seed[Stream::initial_weights][index];
    if (parameter.fan_out > 0) {
      const std::string& name = architecture.graph.layers[parameter.layer].initializer;
      const Initializer& initializer =
          find_named(initializer_table, name == "auto" ? ahead[parameter.layer]->initializer : name,
                     "initializer");
      const Index fan_in =
          parameter.fan_in > 0 ? parameter.fan_in : parameter.count() / parameter.shape.back();
      const double fan =
          std::lerp(static_cast<double>(fan_in), static_cast<double>(parameter.fan_out),
                    initializer.share_of_outputs);
      draw(parameter, std::sqrt(initializer.gain / fan), initializer.normal, key, weights.data());
    } else if (parameter.spread > 0) {
      draw(parameter, parameter.spread, false, key, weights.data());
    } else {
      for_each_value(parameter, weights.data(),
                     [&](Index, Real& value) { value = parameter.initial; });
    }
  }
  return weights;
}

Values read_array(const Parameter& parameter, const Real* buffer) {
  if (parameter.precise) {
    const Real* const remainders = ParameterUse(parameter).in(buffer).row(1);
    std::vector<double> values(parameter.count());
    for_each_value(parameter, buffer,
                   [&](Index i, double value) { values[i] = value + remainders[i]; });
    return values;
  }
  std::vector<Real> values(parameter.count());
  for_each_value(parameter, buffer, [to = values.data()](Index i, Real value) { to[i] = value; });
  return values;
}

std::vector<Values> read_arrays(const Architecture& architecture, const Real* buffer) {
  std::vector<Values> arrays;
  arrays.reserve(architecture.parameters.size());
  for (const Parameter& parameter : architecture.parameters)
    arrays.push_back(read_array(parameter, buffer));
  return arrays;
}

void check_arrays(const Architecture& architecture, std::span<const ValuesView> arrays) {
  const auto fits = [](const ValuesView& array, const Parameter& parameter) {
    const Index size = std::visit([](auto values) { return std::ssize(values); }, array);
    return size == 0 || size == parameter.count();
  };
  require(std::ranges::equal(arrays, architecture.parameters, fits),
          "there must be an array for each parameter, of its size or empty");
}

void write_arrays(const Architecture& architecture, std::span<const ValuesView> arrays,
                  Real* buffer) {
  for (std::size_t index = 0; index < arrays.size(); ++index) {
    const Parameter& parameter = architecture.parameters[index];
    const auto write = [&](auto values) {
      if (values.empty()) return;
      for_each_value(parameter, buffer,
                     [values](Index i, Real& to) { to = static_cast<Real>(values[i]); });
      const Block block = ParameterUse(parameter).in(buffer);
      for (Index c = 0; parameter.precise && c < block.columns; ++c) {
        block.row(1)[c] = static_cast<Real>(static_cast<double>(values[c]) - block.row(0)[c]);
      }
    };
    std::visit(write, arrays[index]);
  }
}

double penalised_squares(const Parameter& parameter, const Real* weights) {
  return parameter.role == Parameter::weights ? sum_of_squares(ParameterUse(parameter).in(weights))
                                              : 0;
}

double penalty(const Architecture& architecture, const Real* weights, double l2) {
  if (l2 == 0) return 0;
  double squares = 0;
  for (const Parameter& parameter : architecture.parameters)
    squares += penalised_squares(parameter, weights);
  return l2 / 2 * squares;
}

}  // namespace brisknet::BRISKNET_VARIANT
