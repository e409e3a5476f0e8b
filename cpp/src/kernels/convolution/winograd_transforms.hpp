// The transforms of Winograd's F(4, 3): four outputs of a three-tap filter from six products,
//   y = A^T [(G w) . (B^T x)]
// and their transposes, which the backward pass needs.
//
// They evaluate polynomials at 0, +-a, +-b and infinity. The textbook a = 1, b = 2 amplifies
// rounding errors several times more than these points, which are still exact in binary.
#pragma once

#include <array>

#include "simd/vec.hpp"

namespace brisknet::BRISKNET_VARIANT::winograd {

inline constexpr double a = 0.625;
inline constexpr double b = 1.5;
inline constexpr double a2 = a * a;
inline constexpr double b2 = b * b;
// Lagrange's denominators at 0, +-a and +-b.
inline constexpr double at_0 = 1 / (a2 * b2);
inline constexpr double at_a = 1 / (2 * a2 * (a2 - b2));
inline constexpr double at_b = 1 / (2 * b2 * (b2 - a2));

template <std::size_t Count>
using Line = std::array<Vec, Count>;

/// B^T
BRISKNET_INLINE Line<6> from_input(const Line<6>& x) {
  const Vec even_a = fma(x[2], -b2, x[4]);
  const Vec odd_a = fma(x[1], -b2, x[3]);
  const Vec even_b = fma(x[2], -a2, x[4]);
  const Vec odd_b = fma(x[1], -a2, x[3]);
  return {fma(x[0], a2 * b2, fma(x[2], -(a2 + b2), x[4])),
          fma(odd_a, a, even_a),
          fma(odd_a, -a, even_a),
          fma(odd_b, b, even_b),
          fma(odd_b, -b, even_b),
          fma(x[1], a2 * b2, fma(x[3], -(a2 + b2), x[5]))};
}

/// B
BRISKNET_INLINE Line<6> to_input(const Line<6>& m) {
  const Vec even_a = m[1] + m[2];
  const Vec odd_a = m[1] - m[2];
  const Vec even_b = m[3] + m[4];
  const Vec odd_b = m[3] - m[4];
  return {m[0] * (a2 * b2),
          fma(odd_a, -a * b2, fma(odd_b, -b * a2, m[5] * (a2 * b2))),
          fma(even_a, -b2, fma(even_b, -a2, m[0] * -(a2 + b2))),
          fma(odd_a, a, fma(odd_b, b, m[5] * -(a2 + b2))),
          m[0] + even_a + even_b,
          m[5]};
}

/// A^T
BRISKNET_INLINE Line<4> to_output(const Line<6>& m) {
  const Vec even_a = m[1] + m[2];
  const Vec odd_a = m[1] - m[2];
  const Vec even_b = m[3] + m[4];
  const Vec odd_b = m[3] - m[4];
  return {m[0] + even_a + even_b, fma(odd_a, a, odd_b * b), fma(even_a, a2, even_b * b2),
          fma(odd_a, a * a2, fma(odd_b, b * b2, m[5]))};
}

/// A
BRISKNET_INLINE Line<6> from_output(const Line<4>& y) {
  const Vec even_a = fma(y[2], a2, y[0]);
  const Vec odd_a = fma(y[3], a2, y[1]);
  const Vec even_b = fma(y[2], b2, y[0]);
  const Vec odd_b = fma(y[3], b2, y[1]);
  return {y[0],
          fma(odd_a, a, even_a),
          fma(odd_a, -a, even_a),
          fma(odd_b, b, even_b),
          fma(odd_b, -b, even_b),
          y[3]};
}

/// G
BRISKNET_INLINE Line<6> from_filter(const Line<3>& w) {
  const Vec even_a = fma(w[2], a2, w[0]) * at_a;
  const Vec even_b = fma(w[2], b2, w[0]) * at_b;
  return {w[0] * at_0,
          fma(w[1], a * at_a, even_a),
          fma(w[1], -a * at_a, even_a),
          fma(w[1], b * at_b, even_b),
          fma(w[1], -b * at_b, even_b),
          w[2]};
}

/// G^T
BRISKNET_INLINE Line<3> to_filter(const Line<6>& m) {
  const Vec even_a = (m[1] + m[2]) * at_a;
  const Vec even_b = (m[3] + m[4]) * at_b;
  return {fma(m[0], at_0, even_a + even_b), fma(m[1] - m[2], a * at_a, (m[3] - m[4]) * (b * at_b)),
          fma(even_a, a2, fma(even_b, b2, m[5]))};
}

/// Applies a transform along the rows and then down the columns of a square, which it takes from
/// `read(y, x)` and gives to `write(y, x, value)`.
template <std::size_t In, std::size_t Out, typename Read, typename Write>
BRISKNET_INLINE void transform(Line<Out> (*line)(const Line<In>&), Read read, Write write) {
  std::array<Line<In>, Out> columns;
  BRISKNET_UNROLL
  for (Index y = 0; y < Index{In}; ++y) {
    Line<In> row;
    BRISKNET_UNROLL
    for (Index x = 0; x < Index{In}; ++x) row[x] = read(y, x);
    const Line<Out> transformed = line(row);
    BRISKNET_UNROLL
    for (Index x = 0; x < Index{Out}; ++x) columns[x][y] = transformed[x];
  }
  BRISKNET_UNROLL
  for (Index x = 0; x < Index{Out}; ++x) {
    const Line<Out> transformed = line(columns[x]);
    BRISKNET_UNROLL
    for (Index y = 0; y < Index{Out}; ++y) write(y, x, transformed[y]);
  }
}

}  // namespace brisknet::BRISKNET_VARIANT::winograd
