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

BRISKNET_INLINE Tangent relu6(Vec z) { return {min(max(z, 0), 6), only(z > 0, only(z < 6, 1))}; }

BRISKNET_INLINE Tangent hard_sigmoid(Vec z) {
  return {min(max(z + 3, 0), 6) * (1.0 / 6), only(abs(z) < 3, 1.0 / 6)};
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
BRISKNET_INLINE Tangent hard_swish(Vec z) { return self_gated(z, hard_sigmoid(z)); }

BRISKNET_INLINE Tangent mish(Vec z) {
  // tanh(softplus(z)) = n / (n + 2) with n = e (e + 2) and e = exp(z). It rounds to 1 beyond 20.
  const Vec e = exp(min(z, 20));
  const Vec n = e * (e + 2);
  const Vec inverse = 1 / (n + 2);
  return self_gated(z, {n * inverse, only(z < 20, (4 * e * inverse) * ((e + 1) * inverse))});
}

BRISKNET_INLINE Tangent sine(Vec z) { return {sin(z), cos(z)}; }

BRISKNET_INLINE Tangent exponential(Vec z) {
  const Vec a = exp(z);
  return {a, a};
}

template <auto Function>
void element_wise(Block values, Real* slopes, Real parameter) {
  const auto at = [=](Vec z) BRISKNET_INLINE_LAMBDA {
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

void unchanged(Block /*values*/, Real* /*slopes*/, Real /*parameter*/) {}

constexpr Activation activation_table[] = {
    {"linear", "glorot_uniform", Derivative::identity, unchanged},
    {"relu", "he_uniform", Derivative::relu, element_wise<relu>},
    {"leaky_relu", "he_uniform", Derivative::slopes, element_wise<leaky_relu>},
    {"tanh", "glorot_uniform", Derivative::slopes, element_wise<hyperbolic_tangent>},
    {"sigmoid", "glorot_uniform", Derivative::slopes, element_wise<logistic>},
    {"softmax", "glorot_uniform", Derivative::identity, nullptr},
    {"elu", "he_uniform", Derivative::slopes, element_wise<elu>},
    {"selu", "lecun_normal", Derivative::slopes, element_wise<selu>},
    {"gelu", "he_uniform", Derivative::slopes, element_wise<gelu>},
    {"silu", "he_uniform", Derivative::slopes, element_wise<silu>},
    {"mish", "he_uniform", Derivative::slopes, element_wise<mish>},
    {"sin", "he_uniform", Derivative::slopes, element_wise<sine>},
    {"softplus", "he_uniform", Derivative::slopes, element_wise<softplus>},
    {"exp", "glorot_uniform", Derivative::slopes, element_wise<exponential>},
    {"relu6", "he_uniform", Derivative::slopes, element_wise<relu6>},
    {"hard_sigmoid", "glorot_uniform", Derivative::slopes, element_wise<hard_sigmoid>},
    {"hard_swish", "he_uniform", Derivative::slopes, element_wise<hard_swish>},
};

}  // namespace

std::span<const Activation> activations() { return activation_table; }

void softmax_forward(ConstBlock from, Block to, Real* scratch) {
  const Index classes = from.columns;
  for_each_row_group(from.rows, [&](Index first, Index rows) {
    transpose(from.middle_rows(first, rows), scratch, lanes);
    const Vec inverse = 1 / exponentiate(scratch, classes, largest(scratch, classes));
    for (Index i = 0; i < classes; ++i) {
      store(scratch + i * lanes, load(scratch + i * lanes) * inverse);
    }
    transpose({scratch, classes, rows, lanes}, to.row(first), to.stride);
  });
}

void softmax_backward(ConstBlock outputs, ConstBlock delta, Block to) {
  for (Index r = 0; r < delta.rows; ++r) {
    const Real* const a = outputs.row(r);
    const Real* const incoming = delta.row(r);
    const Vec expected =
        sum(sum_vectors(delta.columns, [=](Index c) { return load(incoming + c) * load(a + c); }));
    for (Index c = 0; c < delta.columns; c += lanes) {
      store(to.row(r) + c, load(a + c) * (load(incoming + c) - expected));
    }
  }
}

void apply_derivative(Derivative derivative, ConstBlock first, ConstBlock second, Block to) {
  const auto write = [=](auto scaled) {
    for_each_vector(to, [=](Index r, Index c) {
      const Index at = r * to.stride + c;
      const Vec delta = load(first.data + at);
      store(to.data + at,
            scaled(second.data == nullptr ? delta : delta + load(second.data + at), at));
    });
  };
  const Real* const values = derivative.values;
  if (derivative.kind == Derivative::relu) {
    write([=](Vec delta, Index at) { return only(load(values + at) > 0, delta); });
  } else if (derivative.kind == Derivative::slopes) {
    write([=](Vec delta, Index at) { return delta * load(values + at); });
  } else {
    write([](Vec delta, Index /*at*/) { return delta; });
  }
}

}  // namespace brisknet::BRISKNET_VARIANT
