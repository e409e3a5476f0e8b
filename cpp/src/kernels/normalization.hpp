// Normalisation of each column of a block (batch norm) or of each row (layer norm).
// Every pointer to per-column values is padded to whole vectors.
#pragma once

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

/// to = (from - shift) * scale + bias, per column.
void affine(ConstBlock from, const Real* shift, const Real* scale, const Real* bias, Block to);

/// The gradients of a normalisation's gain and bias, which are sums over rows.
struct GainGradients {
  Real* gain;
  Real* bias;
  bool accumulate;
};

void batch_norm_gradients(ConstBlock input, ConstBlock delta, const Real* mean,
                          const Real* inverse_deviation, GainGradients to);
/// to = (delta - offset - (input - mean) * tilt) * scale, per column.
void batch_norm_backward(ConstBlock input, ConstBlock delta, const Real* mean, const Real* offset,
                         const Real* tilt, const Real* scale, Block to);

/// `statistics` receives each row's mean and inverse deviation, unless it is null.
void layer_norm_forward(ConstBlock input, const Real* gain, const Real* bias, Real epsilon,
                        Block to, Block statistics);
void layer_norm_gradients(ConstBlock input, ConstBlock delta, ConstBlock statistics,
                          GainGradients to);
void layer_norm_backward(ConstBlock input, ConstBlock delta, ConstBlock statistics,
                         const Real* gain, Block to);

}  // namespace brisknet::BRISKNET_VARIANT
