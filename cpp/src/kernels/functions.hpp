// Functions of a vector that activations and losses share, in forms that cannot overflow.
#pragma once

#include <algorithm>
#include <array>
#include <limits>

#include "simd/vec.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// A function's value and derivative at one point. The compiler drops whichever is not used.
struct Tangent {
  Vec value;
  Vec slope;
};

inline constexpr Real tiniest = std::numeric_limits<Real>::min();

BRISKNET_INLINE Tangent logistic(Vec z) {
  const Vec small = exp(-abs(z));
  const Vec upper = 1 / (1 + small);
  const Vec lower = small * upper;
  return {select(z < 0, lower, upper), lower * upper};
}

/// log(1 + exp(z))
BRISKNET_INLINE Tangent softplus(Vec z) {
  const Vec small = exp(-abs(z));
  const Vec inverse = 1 / ((1 + small) * (2 + small));
  const Vec upper = (2 + small) * inverse;
  // log(1 + x) = 2 (s + s^3 / 3 + s^5 / 5 + ...) with s = x / (2 + x), which is at most 1 / 3.
  constexpr int terms = sizeof(Real) == 4 ? 7 : 16;
  const Vec s = small * (1 + small) * inverse;
  Vec series = 2.0 / (2 * terms - 1);
  BRISKNET_UNROLL
  for (int i = terms - 1; i > 0; --i) series = fma(series, s * s, 2.0 / (2 * i - 1));
  return {fma(s, series, max(z, 0)), select(z < 0, small * upper, upper)};
}

/// exp(z) - 1 for z <= 0, accurate near zero.
BRISKNET_INLINE Vec expm1_below_zero(Vec z) {
  const Vec half = tanh(z * 0.5);
  return (half + half) / (1 - half);
}

/// The standard normal distribution function, whose slope is the density.
///
/// The tail beyond x is exp(-x^2 / 2) * t * P(2t - 1) with t = k / (k + x), where P is a Chebyshev
/// fit on [-1, 1], good to 1e-8 for float32 and to 1e-16 for float64. Eigen's core has no erf.
BRISKNET_INLINE Tangent normal_distribution(Vec z) {
  constexpr bool single = sizeof(Real) == 4;
  constexpr auto polynomial = [] {
    if constexpr (single) {
      return std::array{4.06540789e-5, 3.23350308e-5, -3.9393802e-4, -8.69049115e-4, 1.88031388e-3,
                        1.50988284e-2, 4.66310461e-2, 9.67843899e-2, 1.51974149e-1,  1.88821282e-1};
    } else {
      return std::array{-1.0784200347438742e-10, 9.8946733394431947e-10, 1.0405006450053617e-9,
                        -1.1423592869969708e-8,  -7.2480580578348785e-9, 8.3924732446304298e-8,
                        6.6320631805894357e-8,   -5.5146117529004899e-7, -7.9566524870964218e-7,
                        3.3349280810107896e-6,   9.952394767640808e-6,   -1.1874689206000355e-5,
                        -1.0897977863603805e-4,  -1.5957397769884588e-4, 5.986753499478565e-4,
                        4.1590133722143657e-3,   1.3823727741528489e-2,  3.3004073233293835e-2,
                        6.2706631334253707e-2,   9.9061123194014841e-2,  1.3307650057801139e-1,
                        1.5383860995001251e-1};
    }
  }();
  const Vec k = single ? 4 : 5;
  const Vec t = k / (k + abs(z));
  const Vec u = fma(t, 2, -1);
  Vec fit = polynomial[0];
  BRISKNET_UNROLL
  for (std::size_t i = 1; i < polynomial.size(); ++i) fit = fma(fit, u, polynomial[i]);
  const Vec bell = exp(z * z * -0.5);
  const Vec tail = bell * t * fit;
  return {select(z < 0, tail, 1 - tail), bell * 0.3989422804014327};
}

// Softmax and the losses work on `lanes` rows at once, transposed so that each vector holds one
// output of every row. That way two classes fill the vectors as well as a thousand do.

/// Calls `visit(first_row, rows)` on each group of up to `lanes` rows.
template <typename Visit>
void for_each_row_group(Index rows, Visit visit) {
  for (Index first = 0; first < rows; first += lanes) visit(first, std::min(lanes, rows - first));
}

BRISKNET_INLINE Vec largest(const Real* vectors, Index count) {
  Vec top = load(vectors);
  for (Index i = 1; i < count; ++i) top = max(top, load(vectors + i * lanes));
  return top;
}

/// Replaces each vector z with exp(z - shift), and returns their sum.
BRISKNET_INLINE Vec exponentiate(Real* vectors, Index count, Vec shift) {
  Vec total = 0;
  for (Index i = 0; i < count; ++i) {
    const Vec power = exp(load(vectors + i * lanes) - shift);
    store(vectors + i * lanes, power);
    total += power;
  }
  return total;
}

}  // namespace brisknet::BRISKNET_VARIANT
