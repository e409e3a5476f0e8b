#pragma once

#include <cstdint>
#include <string>

#include "brisknet/graph.hpp"
#include "kernels/block.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// One array of a layer, and where it lies in the buffer of weights and in those that mirror it.
struct Parameter {
  enum Role : std::uint8_t {
    weights,    ///< learns, and is penalised by l2
    bias,       ///< learns, at the biases' rate
    gain,       ///< learns, at the weights' rate
    statistic,  ///< does not learn
  };
  std::string name;
  Shape shape;  ///< as users see it; its last axis is the columns and the others are the rows
  Role role;
  Real initial = 0;         ///< the starting value, unless one is drawn
  Index fan_out = 0;        ///< above 0 for weights that the layer's initializer draws
  Index fan_in = 0;         ///< the weights that meet one output, if not all those of a column
  double spread = 0;        ///< if above 0, values start uniform around zero with this deviation
  bool transposed = false;  ///< stored as columns x rows
  /// A row of values that float32 would be too coarse for. A second row holds what rounding lost.
  bool precise = false;
  /// The columns are so many equal groups, such as gates, and each is padded to whole vectors.
  Index column_groups = 1;

  Index layer = absent;
  Index offset = 0;

  [[nodiscard]] Index count() const {
    Index values = 1;
    for (const Index extent : shape) values *= extent;
    return values;
  }
  [[nodiscard]] Index columns() const {
    if (column_groups > 1) return column_groups * padded(shape.back() / column_groups);
    return transposed ? count() / shape.back() : shape.back();
  }
  [[nodiscard]] Index rows() const {
    if (precise) return 2;
    return transposed ? shape.back() : count() / shape.back();
  }
  [[nodiscard]] Index size() const {
    return round_up(rows() * stride_for(columns()), per_cache_line);
  }
  [[nodiscard]] bool learns() const { return role != statistic; }
};

/// A parameter as one node uses it.
struct ParameterUse {
  /// How the gradient is summed over the batch.
  enum Summation : std::uint8_t {
    by_slices,  ///< `Node::backward` adds to a partial gradient for each slice
    by_blocks,  ///< the update asks `Node::batch_gradient` for a few rows at a time
    at_once,    ///< likewise, but for as many rows as can be
  };

  explicit ParameterUse(const Parameter& used)
      : parameter(&used), offset(used.offset), rows(used.rows()), columns(used.columns()) {}

  template <typename Value>
  [[nodiscard]] BlockOf<Value> at(Value* data) const {
    return {data, rows, columns, stride_for(columns)};
  }
  template <typename Value>
  [[nodiscard]] BlockOf<Value> in(Value* buffer) const {
    return at(buffer + offset);
  }

  const Parameter* parameter;
  Index offset;
  Index rows;
  Index columns;
  Summation summation = by_slices;
  Index partial_offset = absent;  ///< within one slice's partial gradients
};

}  // namespace brisknet::BRISKNET_VARIANT
