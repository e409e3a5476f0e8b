#pragma once

#include <cstdint>
#include <vector>

#include "brisknet/network.hpp"
#include "layers/node.hpp"

namespace brisknet::BRISKNET_VARIANT {

struct Architecture {
  Shape input;
  std::vector<Layer> layers;
};

enum class Purpose : std::uint8_t {
  predict,
  train,      ///< gradients of the trainable layers
  gradients,  ///< of every layer
  trace,      ///< of every layer and the input, with nothing fused
};

struct GraphOptions {
  Purpose purpose = Purpose::predict;
  Tap tap{};
  bool training = false;
  bool sparse = false;
  Index batch_rows = 0;
  Index slices = 0;
  bool operator==(const GraphOptions&) const = default;
};

/// A network's layers as a chain of nodes, simplified for one purpose. Node i reads tensor i and
/// writes tensor i + 1; the last tensor is flat. Every graph of one architecture gives its
/// parameters the same offsets.
class Graph {
 public:
  Graph(const Architecture& architecture, const GraphOptions& graph_options);

  [[nodiscard]] Index size() const { return std::ssize(nodes); }
  [[nodiscard]] const Layout& layout(Index tensor) const {
    return tensor == 0 ? input_ : nodes[tensor - 1]->output;
  }
  [[nodiscard]] bool has_backward() const { return options.purpose != Purpose::predict; }

  struct Fold {
    NodePointer node;
    const Node* into;
  };
  struct LayerTensors {
    Index z;
    Index a;
  };

  GraphOptions options;
  std::vector<NodePointer> nodes;
  std::vector<Fold> folds;                  ///< to apply to a copy of the weights
  std::vector<LayerTensors> layer_tensors;  ///< of a trace
  std::vector<Index> layer_sizes;           ///< the values that each layer gives per example
  Index first_delta = -1;                   ///< the first tensor that needs one
  Index parameter_count = 0;                ///< with padding
  Index partials_per_slice = 0;
  Index work_per_row = 0;

 private:
  void add_operation(const Layer& layer, Index source);
  void add_activation(const Activation& activation, Real parameter);
  bool pool_before_relu(const MaxPool& pool, NodePointer& node);
  void place_parameters(Node& node);
  void append(NodePointer node);

  Layout input_;
};

/// The index of the layer that a tap reads.
Index tapped_layer(const Architecture& architecture, Tap tap);
const Activation& activation_of(const Layer& layer);

}  // namespace brisknet::BRISKNET_VARIANT
