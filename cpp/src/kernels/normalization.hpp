// Normalisation of each column of a block (batch norm) or of each row (layer norm).
// Every pointer to per-column values is padded to whole vectors.
#pragma once

#include <limits>

#include "kernels/block.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// The mean and the sum of squared deviations of each column, over `count` rows.
struct Moments {
  double* mean;
  double* squares;
};

/// Adds a block's rows to moments that so far cover `count` rows.
void accumulate_moments(ConstBlock block, Moments moments, Index count);
/// Adds moments over `added_count` rows, by the update of Chan, Golub and LeVeque.
void merge_moments(Moments moments, Index count, Moments added, Index added_count, Index columns);

/// A ReLU, a ReLU6 or, by default, nothing.
struct Clamp {
  Real low = -std::numeric_limits<Real>::infinity();
  Real high = std::numeric_limits<Real>::infinity();
};

/// clamp((input - mean) * scale + bias), per column. The backward pass works out from the input
/// where the clamp was in force, so it needs neither the output nor a pass of its own.
struct ColumnMap {
  const Real* mean;
  const Real* scale;
  const Real* bias;
  Clamp clamp;
};

/// `residual`, unless it is null, is added before the clamp.
void batch_norm_forward(ConstBlock input, ColumnMap map, ConstBlock residual, Block to);

/// The gradients of a normalisation's gain and bias, which are sums over rows.
struct GainGradients {
  Real* gain;
  Real* bias;
  bool accumulate;
};

void batch_norm_gradients(ConstBlock input, ConstBlock delta, ColumnMap map,
                          const Real* inverse_deviation, GainGradients to);
/// to = (delta where it is not clamped - offset - (input - mean) * tilt) * scale, per column.
void batch_norm_backward(ConstBlock input, ConstBlock delta, ColumnMap map, const Real* offset,
                         const Real* tilt, Block to);

/// `statistics` receives each row's mean and inverse deviation, unless it is null.
void layer_norm_forward(ConstBlock input, const Real* gain, const Real* bias, Real epsilon,
                        Block to, Block statistics);
void layer_norm_gradients(ConstBlock input, ConstBlock delta, ConstBlock statistics,
                          GainGradients to);
void layer_norm_backward(ConstBlock input, ConstBlock delta, ConstBlock statistics,
                         const Real* gain, Block to);

}  // namespace brisknet::BRISKNET_VARIANT
