#include "runtime/workspace.hpp"

#include <algorithm>
#include <utility>

namespace brisknet::BRISKNET_VARIANT {
namespace {

/// Sparse input is never copied in.
Index stored_size(const Graph& graph, Index tensor) {
  return tensor == 0 && graph.options.sparse ? 0 : graph.layout(tensor).example_size();
}

Index largest_stored_size(const Graph& graph) {
  Index largest = 0;
  for (Index t = 0; t <= graph.size(); ++t) largest = std::max(largest, stored_size(graph, t));
  return largest;
}

}  // namespace

Index Workspace::piece_rows(const Graph& graph) {
  Index row_size = graph.has_backward() ? 0 : 2 * largest_stored_size(graph);
  for (Index t = 0; graph.has_backward() && t <= graph.size(); ++t) {
    row_size += 2 * stored_size(graph, t);
  }
  // Few rows keep a small network in the first-level cache. A larger one's weights come from
  // further away, and many rows must share each trip.
  const Index wanted = graph.parameter_count <= (graph.has_backward() ? 8192 : 196'608) ? 96 : 288;
  constexpr Index budget = (Index{8} << 20) / sizeof(Real);
  return std::clamp<Index>(budget / row_size, 1, wanted);
}

Workspace::Workspace(Graph& graph, Index rows, bool shared, Index extra_scratch)
    : graph_(graph), shared_(shared), scratch_size_(extra_scratch) {
  const auto take = [&](Index per_row) {
    Memory::check_fits(static_cast<double>(rows) * static_cast<double>(per_row) * sizeof(Real));
    // One line more, so that equal-sized arrays do not start in the same cache set.
    return std::exchange(region_size_,
                         region_size_ + round_up(rows * per_row, per_cache_line) + per_cache_line);
  };
  // With no backward pass, the nodes go back and forth between two arrays.
  const Index alternating = graph.has_backward() ? 0 : largest_stored_size(graph);
  const Index sides[] = {take(alternating), take(alternating)};

  for (Index t = 0; t <= graph.size(); ++t) {
    const Layout& layout = graph.layout(t);
    Tensor tensor{layout.block(nullptr, 1), layout.example_size()};
    if (stored_size(graph, t) > 0) {
      tensor.values = graph.has_backward() ? take(tensor.size) : sides[t % 2];
    }
    const bool has_delta = graph.has_backward() && t >= graph.first_delta;
    if (has_delta) tensor.delta = take(tensor.size);
    if (t > 0) {
      const Node& node = *graph.nodes[t - 1];
      if (has_delta && node.activation->gate == Gate::slopes) tensor.slopes = take(tensor.size);
      if (has_delta && node.memo_size > 0) tensor.memo = take(node.memo_size);
      const Index for_softmax = node.activation->gate == Gate::softmax ? lanes * layout.width() : 0;
      scratch_size_ = std::max({scratch_size_, node.scratch_size, for_softmax});
    }
    tensors_.push_back(tensor);
  }
  scratch_size_ = round_up(scratch_size_, per_cache_line) + 2 * per_cache_line;
}

void Workspace::reserve(int parts) {
  regions_.reserve(region_size_ * (shared_ ? 1 : parts));
  scratch_.reserve(scratch_size_ * parts);
}

Real* Workspace::at(Index offset, Index row_size, const Piece& piece) const {
  if (offset == absent) return nullptr;
  return regions_.data() + offset +
         (shared_ ? piece.position * row_size : piece.part * region_size_);
}

Block Workspace::block_at(Index offset, const Tensor& tensor, const Piece& piece) const {
  return {at(offset, tensor.size, piece), tensor.example.rows * piece.rows, tensor.example.columns,
          tensor.example.stride};
}

Block Workspace::values(Index tensor, const Piece& piece) const {
  return block_at(tensors_[tensor].values, tensors_[tensor], piece);
}

Block Workspace::delta(Index tensor, const Piece& piece) const {
  return block_at(tensors_[tensor].delta, tensors_[tensor], piece);
}

Gate Workspace::gate(Index tensor, const Piece& piece) const {
  const Tensor& gated = tensors_[tensor];
  if (tensor == 0 || gated.delta == absent) return {};
  const Gate::Kind kind = graph_.nodes[tensor - 1]->activation->gate;
  return {kind, at(kind == Gate::slopes ? gated.slopes : gated.values, gated.size, piece)};
}

Work Workspace::work(Index node, const Piece& piece, Share share) const {
  const Gate input_gate = gate(node, piece);
  return {piece.step,
          piece.position,
          piece.rows,
          values(node, piece),
          values(node + 1, piece),
          delta(node, piece),
          delta(node + 1, piece),
          input_gate.element_wise() ? input_gate : Gate{},
          at(tensors_[node + 1].memo, graph_.nodes[node]->memo_size, piece),
          scratch(piece.part + static_cast<int>(share.index)),
          share};
}

void Workspace::read_input(const Piece& piece, Share share) const {
  const auto* matrix = std::get_if<Matrix>(piece.step.inputs);
  if (matrix == nullptr) return;
  const auto [first, count] = share.columns(matrix->columns);
  if (count == 0) return;
  gather(*matrix, piece.step.rows.middle(piece.position, piece.rows), first,
         values(0, piece).middle_columns(first, count));
}

void Workspace::forward(Index node, const Piece& piece, Share share) const {
  const Node& layer = *graph_.nodes[node];
  const Work job = work(node, piece, share);
  const Block z = layer.forward(job);
  if (layer.fuses_relu && layer.has_relu()) return;
  const Tensor& output = tensors_[node + 1];
  Real* const slopes = at(output.slopes, output.size, piece);
  layer.activation->apply(z, slopes == nullptr ? nullptr : slopes + (z.data - job.output.data),
                          layer.activation_parameter, job.scratch);
}

void Workspace::backward(Index node, const Piece& piece, Share share) const {
  Node& layer = *graph_.nodes[node];
  const Work job = work(node, piece, share);
  layer.backward(job);
  const Gate before = gate(node, piece);
  if (!layer.fuses_gate || !before.element_wise()) apply_gate(before, job.input_delta);
}

bool Workspace::worth_dividing(Index node, Index rows) const {
  const auto row_wise = [this](Index i) {
    return i >= 0 && graph_.nodes[i]->activation->gate == Gate::softmax;
  };
  // A few rows take about as long as four, since reading the weights is what takes the time.
  const Index work = graph_.nodes[node]->work_per_row * std::max<Index>(rows, 4);
  return graph_.nodes[node]->divisible && !row_wise(node) && !row_wise(node - 1) && work >= 200'000;
}

}  // namespace brisknet::BRISKNET_VARIANT
