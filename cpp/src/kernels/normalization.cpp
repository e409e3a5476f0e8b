#include "kernels/normalization.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/reduce.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

/// Calls `visit(first_row, rows, column)` down each column of vectors, in runs of rows that stay
/// in the first-level cache and are short enough to be summed accurately.
template <typename Visit>
BRISKNET_INLINE void for_each_column_run(ConstBlock block, Visit visit) {
  const Index run = std::clamp<Index>(4096 / block.stride, 16, 128);
  for (Index first = 0; first < block.rows; first += run) {
    for (Index c = 0; c < block.columns; c += lanes) {
      visit(first, std::min(run, block.rows - first), c);
    }
  }
}

/// The sum of `term(row)`, in four chains to hide the latency of the additions.
template <typename Term>
BRISKNET_INLINE Vec sum_down(Index first, Index rows, Term term) {
  Vec totals[4] = {0, 0, 0, 0};
  Index r = first;
  for (; r + 4 <= first + rows; r += 4) {
    BRISKNET_UNROLL
    for (int i = 0; i < 4; ++i) totals[i] += term(r + i);
  }
  for (; r < first + rows; ++r) totals[0] += term(r);
  return (totals[0] + totals[1]) + (totals[2] + totals[3]);
}

/// Adds the sums over the run of rows that starts at `first`.
BRISKNET_INLINE void add_gain_gradients(GainGradients to, Index first, Index c, Vec gain,
                                        Vec bias) {
  const bool adds = to.accumulate || first > 0;
  store(to.gain + c, adds ? load(to.gain + c) + gain : gain);
  store(to.bias + c, adds ? load(to.bias + c) + bias : bias);
}

/// One vector of columns of a ColumnMap.
struct VectorMap {
  BRISKNET_INLINE VectorMap(const ColumnMap& map, Index c)
      : mean(load(map.mean + c)),
        scale(load(map.scale + c)),
        bias(load(map.bias + c)),
        low(map.clamp.low),
        high(map.clamp.high) {}

  [[nodiscard]] BRISKNET_INLINE Vec unclamped(Vec centred) const {
    return fma(centred, scale, bias);
  }
  /// What the clamp lets through of a delta.
  [[nodiscard]] BRISKNET_INLINE Vec passed(Vec centred, Vec delta) const {
    const Vec z = unclamped(centred);
    return only(z > low, only(z < high, delta));
  }

  Vec mean, scale, bias, low, high;
};

BRISKNET_INLINE Vec row_normalized(ConstBlock input, ConstBlock statistics, Index r, Index c) {
  return (load(input.row(r) + c) - statistics.row(r)[0]) * statistics.row(r)[1];
}

template <typename Term>
BRISKNET_INLINE Real row_mean(Index columns, Term term) {
  return sum(sum_vectors(columns, term)) / static_cast<Real>(columns);
}

}  // namespace

void merge_moments(Moments moments, Index count, Moments added, Index added_count, Index columns) {
  using Array = Eigen::Map<Eigen::ArrayXd>;
  Array mean(moments.mean, columns);
  Array squares(moments.squares, columns);
  const Array added_mean(added.mean, columns);
  const Array added_squares(added.squares, columns);
  if (count == 0) {
    mean = added_mean;
    squares = added_squares;
    return;
  }
  const double share = static_cast<double>(added_count) / static_cast<double>(count + added_count);
  squares += added_squares + (added_mean - mean).square() * (share * static_cast<double>(count));
  mean += (added_mean - mean) * share;
}

void accumulate_moments(ConstBlock block, Moments moments, Index count) {
  for_each_column_run(block, [=](Index first, Index rows, Index c) {
    const auto value = [=](Index r) { return load(block.row(r) + c); };
    const Vec mean = sum_down(first, rows, value) / rows;
    const Vec squares = sum_down(first, rows, [=](Index r) {
      const Vec deviation = value(r) - mean;
      return deviation * deviation;
    });
    Real narrow[2 * lanes];
    store(narrow, mean);
    store(narrow + lanes, squares);
    double wide[2 * lanes];
    std::copy_n(narrow, 2 * lanes, wide);
    merge_moments({moments.mean + c, moments.squares + c}, count + first, {wide, wide + lanes},
                  rows, lanes);
  });
}

void batch_norm_forward(ConstBlock input, ColumnMap map, ConstBlock residual, Block to) {
  for_each_column_run(input, [=](Index first, Index rows, Index c) {
    const VectorMap own(map, c);
    for (Index r = first; r < first + rows; ++r) {
      Vec z = own.unclamped(load(input.row(r) + c) - own.mean);
      if (residual.data != nullptr) z += load(residual.row(r) + c);
      store(to.row(r) + c, min(max(z, own.low), own.high));
    }
  });
}

void batch_norm_gradients(ConstBlock input, ConstBlock delta, ColumnMap map,
                          const Real* inverse_deviation, GainGradients to) {
  for_each_column_run(input, [=](Index first, Index rows, Index c) {
    const VectorMap own(map, c);
    Vec gain = 0;
    Vec bias = 0;
    for (Index r = first; r < first + rows; ++r) {
      const Vec centred = load(input.row(r) + c) - own.mean;
      const Vec incoming = own.passed(centred, load(delta.row(r) + c));
      gain += incoming * centred;
      bias += incoming;
    }
    add_gain_gradients(to, first, c, gain * load(inverse_deviation + c), bias);
  });
}

void batch_norm_backward(ConstBlock input, ConstBlock delta, ColumnMap map, const Real* offset,
                         const Real* tilt, Block to) {
  for_each_column_run(input, [=](Index first, Index rows, Index c) {
    const VectorMap own(map, c);
    const Vec own_tilt = load(tilt + c);
    const Vec own_offset = load(offset + c);
    for (Index r = first; r < first + rows; ++r) {
      const Vec centred = load(input.row(r) + c) - own.mean;
      const Vec incoming = own.passed(centred, load(delta.row(r) + c));
      store(to.row(r) + c, (incoming - fma(centred, own_tilt, own_offset)) * own.scale);
    }
  });
}

void layer_norm_forward(ConstBlock input, const Real* gain, const Real* bias, Real epsilon,
                        Block to, Block statistics) {
  for (Index r = 0; r < input.rows; ++r) {
    const Real* const row = input.row(r);
    const Real mean = row_mean(input.columns, [=](Index c) { return load(row + c); });
    const Real variance = row_mean(input.columns, [=](Index c) {
      const Vec deviation = load(row + c) - mean;
      return deviation * deviation;
    });
    const Real inverse_deviation = 1 / std::sqrt(variance + epsilon);
    if (statistics.data != nullptr) {
      statistics.row(r)[0] = mean;
      statistics.row(r)[1] = inverse_deviation;
    }
    for (Index c = 0; c < input.columns; c += lanes) {
      store(to.row(r) + c,
            fma((load(row + c) - mean) * inverse_deviation, load(gain + c), load(bias + c)));
    }
  }
}

void layer_norm_gradients(ConstBlock input, ConstBlock delta, ConstBlock statistics,
                          GainGradients to) {
  for_each_column_run(delta, [=](Index first, Index rows, Index c) {
    const auto incoming = [=](Index r) { return load(delta.row(r) + c); };
    const auto term = [=](Index r) {
      return incoming(r) * row_normalized(input, statistics, r, c);
    };
    add_gain_gradients(to, first, c, sum_down(first, rows, term), sum_down(first, rows, incoming));
  });
}

void layer_norm_backward(ConstBlock input, ConstBlock delta, ConstBlock statistics,
                         const Real* gain, Block to) {
  for (Index r = 0; r < input.rows; ++r) {
    const auto normalized = [=](Index c) { return row_normalized(input, statistics, r, c); };
    const auto incoming = [=](Index c) { return load(delta.row(r) + c) * load(gain + c); };
    const Vec offset = row_mean(input.columns, incoming);
    const Vec tilt = row_mean(input.columns, [=](Index c) { return incoming(c) * normalized(c); });
    const Vec inverse_deviation = statistics.row(r)[1];
    for (Index c = 0; c < input.columns; c += lanes) {
      store(to.row(r) + c, (incoming(c) - fma(normalized(c), tilt, offset)) * inverse_deviation);
    }
  }
}

}  // namespace brisknet::BRISKNET_VARIANT
