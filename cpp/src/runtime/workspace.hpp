#pragma once

#include <vector>

#include "kernels/buffer.hpp"
#include "runtime/graph.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// Consecutive rows of a batch in the hands of one part of a team.
struct Piece {
  const Step& step;
  Index position;
  Index rows;
  int part;
};

/// A graph's activations, deltas and scratch memory, and the running of its nodes in them.
class Workspace {
 public:
  /// A `shared` workspace has a place for each of the batch's `rows`. Otherwise each part has a
  /// region of its own for `rows` at a time, which it reuses and so keeps in its cache.
  Workspace(Graph& graph, Index rows, bool shared, Index extra_scratch);

  /// How many rows a thread should take through the graph at a time.
  static Index piece_rows(const Graph& graph);

  /// Makes room for a team. Nothing else allocates.
  void reserve(int parts);

  [[nodiscard]] Block values(Index tensor, const Piece& piece) const;
  [[nodiscard]] Block delta(Index tensor, const Piece& piece) const;
  [[nodiscard]] Gate gate(Index tensor, const Piece& piece) const;
  [[nodiscard]] Real* scratch(int part) const { return scratch_.data() + part * scratch_size_; }
  /// Under a share, the rows are the piece's part's and the scratch is the share's.
  [[nodiscard]] Work work(Index node, const Piece& piece, Share share = {}) const;

  void read_input(const Piece& piece, Share share = {}) const;
  /// The node, then its activation.
  void forward(Index node, const Piece& piece, Share share = {}) const;
  /// The node, then the derivative of the activation before it.
  void backward(Index node, const Piece& piece, Share share = {}) const;

  /// Whether threads may, and should, share this node's columns for so many rows.
  [[nodiscard]] bool worth_dividing(Index node, Index rows) const;

 private:
  static constexpr Index absent = -1;
  struct Tensor {
    Block example;  // one example's shape, without data
    Index size;     // per example
    Index values = absent;
    Index delta = absent;
    Index slopes = absent;
    Index memo = absent;
  };

  [[nodiscard]] Real* at(Index offset, Index row_size, const Piece& piece) const;
  [[nodiscard]] Block block_at(Index offset, const Tensor& tensor, const Piece& piece) const;

  Graph& graph_;
  bool shared_;
  std::vector<Tensor> tensors_;
  Index region_size_ = 0;
  Index scratch_size_;
  Buffer<Real> regions_;
  Buffer<Real> scratch_;
};

}  // namespace brisknet::BRISKNET_VARIANT
