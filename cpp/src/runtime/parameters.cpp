#include "runtime/parameters.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "kernels/named.hpp"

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

/// "auto" suits the first activation that the layer's output meets before other weights.
const Initializer& initializer_of(const std::vector<Layer>& layers, Index index) {
  if (layers[index].initializer != "auto") {
    return find_named(initializer_table, layers[index].initializer, "initializer");
  }
  const auto has_weights = [](const Layer& layer) {
    return std::holds_alternative<Dense>(layer.operation) ||
           std::holds_alternative<Convolution>(layer.operation);
  };
  while (layers[index].activation == "linear" && index + 1 < std::ssize(layers) &&
         !has_weights(layers[index + 1])) {
    ++index;
  }
  return find_named(initializer_table, activation_of(layers[index]).initializer, "initializer");
}

/// Each weight's key follows from its place as users see it, so every layout draws the same.
void draw(const Parameter& parameter, const Initializer& initializer, Key key, Block to) {
  if (initializer.gain == 0) return;
  const Index fan_in = parameter.transposed ? to.columns : to.rows;
  const double deviation =
      std::sqrt(initializer.gain / std::lerp(static_cast<double>(fan_in),
                                             static_cast<double>(parameter.fan_out),
                                             initializer.share_of_outputs));
  for (Index r = 0; r < to.rows; ++r) {
    for (Index c = 0; c < to.columns; ++c) {
      const Key own = key[parameter.transposed ? c * to.rows + r : r * to.columns + c];
      const double unit = initializer.normal
                              ? std::sqrt(-2 * std::log(own.fraction())) *
                                    std::cos(2 * std::numbers::pi * own[0].fraction())
                              : (2 * own.fraction() - 1) * std::numbers::sqrt3;
      to.row(r)[c] = static_cast<Real>(unit * deviation);
    }
  }
}

}  // namespace

std::vector<std::string> initializers() {
  std::vector<std::string> names = names_in(initializer_table);
  names.insert(names.begin(), "auto");
  return names;
}

Parameters::Parameters(const Architecture& architecture, Key seed) {
  const Graph graph(architecture, {.purpose = Purpose::gradients});
  stores_[0] = Buffer<Real>(graph.parameter_count);
  for (const NodePointer& node : graph.nodes) {
    for (const Parameter& parameter : node->parameters) {
      const Block values = parameter.in(weights());
      const Key key = seed[initial_weights][list_.size()];
      if (parameter.fan_out > 0) {
        draw(parameter, initializer_of(architecture.layers, node->source), key, values);
      } else if (parameter.spread > 0) {
        const double gain = parameter.spread * parameter.spread * static_cast<double>(values.rows);
        draw(parameter, {"", gain, 0, false}, key, values);
      } else {
        for (Index r = 0; r < values.rows; ++r) {
          std::fill_n(values.row(r), values.columns, parameter.initial);
        }
      }
      list_.push_back({parameter, architecture.layers[node->source].trainable});
    }
  }
}

Real* Parameters::store(Store which) {
  Buffer<Real>& buffer = stores_.at(static_cast<std::size_t>(which));
  buffer.reserve(size());
  return buffer.data();
}

std::vector<Tensor> Parameters::tensors(Store which) {
  constexpr Index bytes = sizeof(Real);
  std::vector<Tensor> views;
  for (const Parameter& parameter : list_) {
    const Block block = parameter.in(store(which));
    Tensor view{block.data, Element::of<Real>(), {block.columns}, {bytes}};
    if (parameter.role == Parameter::weights || parameter.rows > 1) {
      view.shape.insert(parameter.transposed ? view.shape.end() : view.shape.begin(), block.rows);
      view.strides.insert(parameter.transposed ? view.strides.end() : view.strides.begin(),
                          block.stride * bytes);
    }
    views.push_back(view);
  }
  return views;
}

void Parameters::clear_moments() {
  for (const Store which : {Store::first_moment, Store::second_moment}) {
    const Buffer<Real>& buffer = stores_.at(static_cast<std::size_t>(which));
    std::fill_n(buffer.data(), buffer.size(), Real{0});
  }
}

double Parameters::sum_of_squared_weights(bool frozen_only) const {
  double total = 0;
  for (const Listed& parameter : list_) {
    if (parameter.role == Parameter::weights && !(frozen_only && parameter.trainable)) {
      total += sum_of_squares(parameter.in(weights()));
    }
  }
  return total;
}

bool Parameters::statistics_finite() const {
  return std::ranges::all_of(list_, [this](const Parameter& parameter) {
    return parameter.role != Parameter::statistic || all_finite(parameter.in(weights()));
  });
}

}  // namespace brisknet::BRISKNET_VARIANT
