// To add an activation, define its value and slope and give it a line in the table.
#include "kernels/activations.hpp"

#include "kernels/functions.hpp"
#include "kernels/reduce.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

BRISKNET_INLINE Tangent relu(Vec z) { return {max(z, 0), only(z > 0, 1)}; }

BRISKNET_INLINE Tangent leaky_relu(Vec z, Vec leak) {
  const Vec slope = select(z > 0, 1, leak);
  return {z * slope, slope};
}

BRISKNET_INLINE Tangent hyperbolic_tangent(Vec z) {
  const Vec a = tanh(z);
  return {a, fma(a, -a, 1)};
}

BRISKNET_INLINE Tangent scaled_elu(Vec z, Vec above, Vec below) {
  const Vec curve = below * expm1_below_zero(min(z, 0));
  return {select(z > 0, above * z, curve), select(z > 0, above, curve + below)};
}
BRISKNET_INLINE Tangent elu(Vec z) { return scaled_elu(z, 1, 1); }
BRISKNET_INLINE Tangent selu(Vec z) {
  return scaled_elu(z, 1.0507009873554805, 1.7580993408473768);
}

/// z * f(z)
BRISKNET_INLINE Tangent self_gated(Vec z, Tangent f) {
  return {z * f.value, fma(z, f.slope, f.value)};
}
BRISKNET_INLINE Tangent gelu(Vec z) { return self_gated(z, normal_distribution(z)); }
BRISKNET_INLINE Tangent silu(Vec z) { return self_gated(z, logistic(z)); }

BRISKNET_INLINE Tangent mish(Vec z) {
  // tanh(softplus(z)) = n / (n + 2) with n = e (e + 2) and e = exp(z). It rounds to 1 beyond 20.
  const Vec e = exp(min(z, 20));
  const Vec n = e * (e + 2);
  const Vec inverse = 1 / (n + 2);
  return self_gated(z, {n * inverse, only(z < 20, (4 * e * inverse) * ((e + 1) * inverse))});
}

BRISKNET_INLINE Tangent exponential(Vec z) {
  const Vec a = exp(z);
  return {a, a};
}

template <auto Function>
void element_wise(Block values, Real* slopes, Real parameter, Real* /*scratch*/) {
  const auto at = [=](Vec z) __attribute__((always_inline)) {
    if constexpr (std::is_invocable_v<decltype(Function), Vec>) {
      return Function(z);
    } else {
      return Function(z, parameter);
    }
  };
  for (Index r = 0; r < values.rows; ++r) {
    Real* const row = values.row(r);
    if (slopes == nullptr) {
      for (Index c = 0; c < values.columns; c += lanes) store(row + c, at(load(row + c)).value);
      continue;
    }
    for (Index c = 0; c < values.columns; c += lanes) {
      const Tangent tangent = at(load(row + c));
      store(row + c, tangent.value);
      store(slopes + r * values.stride + c, tangent.slope);
    }
  }
}

void unchanged(Block /*values*/, Real* /*slopes*/, Real /*parameter*/, Real* /*scratch*/) {}

void softmax(Block values, Real* /*slopes*/, Real /*parameter*/, Real* scratch) {
  const Index classes = values.columns;
  for_each_row_group(values.rows, [&](Index first, Index rows) {
    transpose(values.middle_rows(first, rows), scratch, lanes);
    const Vec inverse = 1 / exponentiate(scratch, classes, largest(scratch, classes));
    for (Index i = 0; i < classes; ++i) {
      store(scratch + i * lanes, load(scratch + i * lanes) * inverse);
    }
    transpose({scratch, classes, rows, lanes}, values.row(first), values.stride);
  });
}

constexpr Activation activation_table[] = {
    {"linear", "glorot_uniform", Gate::open, unchanged},
    {"relu", "he_uniform", Gate::positive, element_wise<relu>},
    {"leaky_relu", "he_uniform", Gate::slopes, element_wise<leaky_relu>},
    {"tanh", "glorot_uniform", Gate::slopes, element_wise<hyperbolic_tangent>},
    {"sigmoid", "glorot_uniform", Gate::slopes, element_wise<logistic>},
    {"softmax", "glorot_uniform", Gate::softmax, softmax},
    {"elu", "he_uniform", Gate::slopes, element_wise<elu>},
    {"selu", "lecun_normal", Gate::slopes, element_wise<selu>},
    {"gelu", "he_uniform", Gate::slopes, element_wise<gelu>},
    {"silu", "he_uniform", Gate::slopes, element_wise<silu>},
    {"mish", "he_uniform", Gate::slopes, element_wise<mish>},
    {"softplus", "he_uniform", Gate::slopes, element_wise<softplus>},
    {"exp", "glorot_uniform", Gate::slopes, element_wise<exponential>},
};

}  // namespace

std::span<const Activation> activations() { return activation_table; }

void apply_gate(Gate gate, Block gradient) {
  if (gate.kind == Gate::open) return;
  for (Index r = 0; r < gradient.rows; ++r) {
    Real* const row = gradient.row(r);
    const Real* const values = gate.values + r * gradient.stride;
    const auto scaled = [=](Index c) { return load(row + c) * load(values + c); };
    const auto replace = [=](auto with) {
      for (Index c = 0; c < gradient.columns; c += lanes) store(row + c, with(c));
    };
    if (gate.kind == Gate::positive) {
      replace([=](Index c) { return only(load(values + c) > 0, load(row + c)); });
    } else if (gate.kind == Gate::slopes) {
      replace(scaled);
    } else {
      const Vec expected = sum(sum_vectors(gradient.columns, scaled));
      replace([=](Index c) { return load(values + c) * (load(row + c) - expected); });
    }
  }
}

}  // namespace brisknet::BRISKNET_VARIANT
