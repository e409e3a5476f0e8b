// What a node is handed when it runs: the batch, some of its rows, and their memory.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/random.hpp"
#include "brisknet/training.hpp"
#include "kernels/derivative.hpp"
#include "kernels/gather.hpp"
#include "kernels/scratch.hpp"
#include "ops/core/layout.hpp"
#include "ops/core/parameter.hpp"
#include "parallel/part.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// What a node can find wrong with the caller's data. Tasks cannot throw, so they report it.
enum class Fault : std::uint8_t { none, non_finite_input, bad_sparse_index, bad_token };

/// What every node sees of one batch.
///
/// A batch is cut into slices by its shape alone. Sums over rows are made within each slice, and
/// the slices' sums are added in order, so it does not matter which thread takes which slice.
struct Batch {
  Real* weights = nullptr;    ///< only the tasks of `Tasks::commit` may write to them
  Real* constants = nullptr;  ///< what nodes derive from the weights or from the whole batch
  std::span<const Input> inputs{};
  std::span<const Output> outputs{};
  Selection rows{};
  Index slice_rows = 1;
  Key noise{};
  const Index* starts = nullptr;  ///< of the rows' steps, as `Lengths::write_starts` leaves them
  Real* state = nullptr;          ///< of a stream
  Index state_per_row = 0;
  Index directions = 1;         ///< how many passes of a Jacobian follow each forward pass
  bool is_divided_row = false;  ///< see `Array::divided_offset`

  Real* partials = nullptr;  ///< the gradients of each slice
  Index partials_per_slice = 0;

  const Dataset* data = nullptr;
  const Objective* objective = nullptr;
  double divisor = 1;        ///< of the sum of the rows' losses
  double* losses = nullptr;  ///< of each slice
  Index losses_per_slice = 0;

  mutable std::atomic<Fault> fault = Fault::none;
  /// Once mixup has run: each row's own share in its blend with its partner.
  mutable std::optional<double> own_share{};

  [[nodiscard]] const Index* starts_of(Index lengths) const {
    return starts + lengths * (rows.count + 1);
  }
  [[nodiscard]] Index partner(Index position) const { return rows.count - 1 - position; }
  [[nodiscard]] Index slices() const { return ceil_div(rows.count, slice_rows); }
};

/// An array in a workspace, with `lines` padded lines for each row of the batch.
struct Array {
  Index offset = absent;
  Index lines = 1;
  Index columns = 0;
  Index stride = 0;
  Index lengths = absent;  ///< as in Layout; the rows then have as many lines as steps
  /// The offset where threads divide a single row. It then shares memory only with arrays of its
  /// own size, so that no thread has to take cache lines over from another before it writes.
  Index divided_offset = absent;

  [[nodiscard]] bool exists() const { return offset != absent; }
};

/// Where the arrays of one node lie. Those that nothing needs do not exist.
struct Binding {
  struct Operand {
    Array values{};
    Array delta{};
  };
  std::vector<Operand> inputs;
  Operand output;
  Array slopes;  ///< of the node's activation
  std::vector<Array> saved;
  /// The derivative that a node with `applies_input_derivative` has taken over, and its values.
  Derivative::Kind input_derivative = Derivative::identity;
  Array input_derivative_values;
  Index constants = 0;  ///< the offset of the node's own
  Index state = 0;      ///< likewise, within a row's state
};

/// Consecutive rows of a batch at one node.
struct Work {
  const Batch& batch;
  const Binding& binding;
  Index position;  ///< of the first row in the batch
  Index rows;
  Real* memory;      ///< what the arrays' offsets count from
  Index memory_row;  ///< the first row's place within each array
  Scratch scratch;
  Part part{};          ///< of the columns, where threads divide those
  Index direction = 0;  ///< the output or the input that this pass of a Jacobian is for

  [[nodiscard]] Block block(const Array& array) const {
    Range all{memory_row * array.lines, rows * array.lines};
    if (array.lengths != absent) {
      const Index* const starts = batch.starts_of(array.lengths) + position;
      all = {starts[0] - starts[-memory_row], starts[rows] - starts[0]};
    }
    const Index offset = batch.is_divided_row ? array.divided_offset : array.offset;
    return {array.exists() ? memory + offset + all.first * array.stride : nullptr, all.count,
            array.columns, array.stride};
  }
  /// The lines of one of these rows, within the block of a value with this layout.
  [[nodiscard]] Range lines(const Layout& layout, Index row) const {
    if (!layout.ragged()) return {row * layout.lines(), layout.lines()};
    const Index* const starts = batch.starts_of(layout.lengths) + position;
    return {starts[row] - starts[0], starts[row + 1] - starts[row]};
  }
  /// What the node keeps of one of these rows between the calls of a stream.
  [[nodiscard]] Real* state(Index row) const {
    return batch.state + (position + row) * batch.state_per_row + binding.state;
  }
  [[nodiscard]] Block input(Index index = 0) const { return block(binding.inputs[index].values); }
  [[nodiscard]] Block output() const { return block(binding.output.values); }
  /// dL/dz. Other nodes may read it too, so it must be left as it is.
  [[nodiscard]] ConstBlock delta() const { return block(binding.output.delta); }
  /// The place for this node's term of dL/d(input). Its data is null if nothing needs it.
  [[nodiscard]] Block input_delta(Index index = 0) const {
    return block(binding.inputs[index].delta);
  }
  // For `Node::tangent`, the places of the deltas are mirrored.
  [[nodiscard]] ConstBlock incoming_tangent() const { return delta(); }
  [[nodiscard]] Block outgoing_tangent() const { return input_delta(); }
  [[nodiscard]] Derivative input_derivative() const {
    return {binding.input_derivative, block(binding.input_derivative_values).data};
  }
  /// One of `Node::saved`. Its data is null if no backward pass follows.
  [[nodiscard]] Block saved(Index index = 0) const { return block(binding.saved[index]); }
  [[nodiscard]] Real* constants() const { return batch.constants + binding.constants; }
  [[nodiscard]] ConstBlock weights(const ParameterUse& use) const { return use.in(batch.weights); }

  /// These rows in the caller's data.
  [[nodiscard]] Selection selection() const { return batch.rows.middle(position, rows); }
  /// This part's columns. Parts end on cache lines, so that no two threads write to one.
  [[nodiscard]] Range columns(Index total) const { return part.of(total, per_cache_line); }

  [[nodiscard]] Work middle_rows(Index first, Index count) const {
    return {batch,   binding, position + first, count, memory, memory_row + first,
            scratch, part,    direction};
  }

  /// Calls `visit(slice)` with the rows of each slice, which know where their sums go.
  template <typename Visit>
  void for_each_slice(Visit visit) const;
};

/// Rows that lie within one slice.
struct SliceWork : Work {
  Index index;
  Index earlier_rows;  ///< of the slice, which are in its sums already

  [[nodiscard]] bool accumulates() const { return earlier_rows > 0; }
  [[nodiscard]] Block gradient(const ParameterUse& use) const {
    return use.at(batch.partials + index * batch.partials_per_slice + use.partial_offset);
  }
};

template <typename Visit>
void Work::for_each_slice(Visit visit) const {
  Index index = position / batch.slice_rows;
  Index earlier = position - index * batch.slice_rows;
  for (Index first = 0; first < rows; ++index, earlier = 0) {
    const Index count = std::min(rows - first, batch.slice_rows - earlier);
    visit(SliceWork{middle_rows(first, count), index, earlier});
    first += count;
  }
}

}  // namespace brisknet::BRISKNET_VARIANT
