#pragma once

#include <cstdint>

#include "kernels/block.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// Where one tensor lies in the buffer of weights, and in each buffer that mirrors it.
struct Parameter {
  enum Role : std::uint8_t {
    weights,    ///< a matrix, penalised by l2
    bias,       ///< a row that learns
    gain,       ///< likewise, at the weights' rate
    statistic,  ///< a row that does not learn
  };
  Role role;
  Index rows;
  Index columns;
  Real initial = 0;         ///< unless the layer's initializer draws it
  Index fan_out = 0;        ///< above 0 for weights that the layer's initializer draws
  bool transposed = false;  ///< users see it as columns x rows
  /// Whether each slice of the batch adds up its own partial gradient in `backward`. If not, the
  /// update asks `Node::batch_gradient` for blocks of the whole batch's gradient.
  bool sliced = true;
  bool whole = false;  ///< those blocks should be as large as can be
  double spread = 0;   ///< if above 0, values start uniform around zero with this deviation

  Index offset = 0;
  Index partial_offset = 0;  ///< within one slice's partial gradients

  [[nodiscard]] Index size() const { return round_up(rows * stride_for(columns), per_cache_line); }
  template <typename Value>
  [[nodiscard]] BlockOf<Value> at(Value* data) const {
    return {data, rows, columns, stride_for(columns)};
  }
  template <typename Value>
  [[nodiscard]] BlockOf<Value> in(Value* store) const {
    return at(store + offset);
  }
};

}  // namespace brisknet::BRISKNET_VARIANT
