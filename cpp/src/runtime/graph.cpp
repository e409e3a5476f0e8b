#include "runtime/graph.hpp"

#include <utility>

#include "kernels/buffer.hpp"
#include "kernels/named.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

bool has_gradients(const Node& node) {
  return !node.parameters.empty() && node.parameters[0].role != Parameter::statistic;
}

void check_size(const Shape& shape) {
  const double size = static_cast<double>(shape.height) * static_cast<double>(shape.width) *
                      static_cast<double>(shape.channels);
  require(std::min({shape.height, shape.width, shape.channels}) >= 1 && size <= INT32_MAX,
          "an example must have from 1 to 2^31 - 1 values at every layer");
}

}  // namespace

Index tapped_layer(const Architecture& architecture, Tap tap) {
  const Index count = std::ssize(architecture.layers);
  require(count > 0, "a network needs at least one layer");
  require(tap.layer >= -count && tap.layer < count, "there is no layer with that index");
  return tap.layer < 0 ? tap.layer + count : tap.layer;
}

const Activation& activation_of(const Layer& layer) {
  return find_named(activations(), layer.activation, "activation");
}

Graph::Graph(const Architecture& architecture, const GraphOptions& graph_options)
    : options(graph_options), input_{architecture.input} {
  const Index last = tapped_layer(architecture, options.tap);
  check_size(architecture.input);
  require(!options.sparse || std::holds_alternative<Dense>(architecture.layers[0].operation),
          "sparse input needs a dense first layer");
  if (options.purpose == Purpose::trace) first_delta = 0;

  for (Index source = 0; source <= last; ++source) {
    const Layer& layer = architecture.layers[source];
    add_operation(layer, source);
    const Index z = size();
    if (source < last || options.tap.activated) {
      add_activation(activation_of(layer), static_cast<Real>(layer.slope));
    }
    layer_tensors.push_back({z, size()});
    layer_sizes.push_back(layout(size()).shape.size());
  }
  const Layout result = layout(size());
  if (result.lines() > 1) append(make_copy(result, result.with_one_line()));
  if (first_delta < 0) first_delta = size();
  for (const NodePointer& node : nodes) work_per_row += node->work_per_row;
}

void Graph::add_operation(const Layer& layer, Index source) {
  const bool tracing = options.purpose == Purpose::trace;
  const Site site{
      .given = layout(size()),
      .sparse = options.sparse && source == 0,
      .training = options.training,
      .frozen = !layer.trainable,
      .learns = has_backward() && (layer.trainable || options.purpose != Purpose::train),
      .needs_input_delta = first_delta >= 0,
      .batch_rows = options.batch_rows,
      .slices = options.slices};
  NodePointer node = std::visit([&](const auto& operation) { return make_node(operation, site); },
                                layer.operation);
  if (!node) {
    if (tracing) append(make_copy(site.given, site.given));
    return;
  }
  check_size(node->output.shape);
  node->source = source;
  node->learns = site.learns && has_gradients(*node);
  place_parameters(*node);

  if (!tracing && !nodes.empty()) {
    const Node& previous = *nodes.back();
    if (!has_backward() && node->folds() && previous.linear &&
        previous.activation->gate == Gate::open) {
      folds.push_back({std::move(node), &previous});
      return;
    }
    const auto* pool = std::get_if<MaxPool>(&layer.operation);
    if (pool != nullptr && pool_before_relu(*pool, node)) return;
  }
  append(std::move(node));
}

/// A ReLU commutes with a max-pool and costs less after it. Returns whether the node before has
/// taken over the pool altogether.
bool Graph::pool_before_relu(const MaxPool& pool, NodePointer& node) {
  Node& previous = *nodes.back();
  if (!previous.has_relu() && previous.activation->gate != Gate::open) return false;
  if (previous.absorb(pool)) return true;
  std::swap(previous.activation, node->activation);
  return false;
}

void Graph::add_activation(const Activation& activation, Real parameter) {
  if (activation.gate == Gate::open) return;
  const Layout given = layout(size());
  const Layout wanted = activation.gate == Gate::softmax ? given.with_channel_columns() : given;
  if (options.purpose == Purpose::trace || nodes.empty() || wanted.per_pixel != given.per_pixel ||
      nodes.back()->activation->gate != Gate::open) {
    append(make_copy(given, wanted));
  }
  Node& node = *nodes.back();
  node.activation = &activation;
  node.activation_parameter = parameter;
  if (activation.gate == Gate::positive) return;
  node.work_per_row += 24 * node.output.example_size();  // an exponential and a division
}

void Graph::place_parameters(Node& node) {
  for (Parameter& parameter : node.parameters) {
    Buffer<Real>::check_fits(parameter.size());
    parameter.offset = parameter_count;
    parameter_count += parameter.size();
    if (node.learns && parameter.sliced && parameter.role != Parameter::statistic) {
      parameter.partial_offset = partials_per_slice;
      partials_per_slice += parameter.size();
    }
  }
}

void Graph::append(NodePointer node) {
  const Layout given = layout(size());
  if (node->input.per_pixel != given.per_pixel) nodes.push_back(make_copy(given, node->input));
  if (node->learns && first_delta < 0) first_delta = size() + 1;
  nodes.push_back(std::move(node));
}

}  // namespace brisknet::BRISKNET_VARIANT
