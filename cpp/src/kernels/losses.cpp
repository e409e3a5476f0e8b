// To add a loss, define its value and slope for one output and give it a line in the table.
#include "kernels/losses.hpp"

#include "kernels/functions.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// Up to `lanes` rows, transposed: one vector per output.
struct LossGroup {
  Real* outputs;  ///< replaced by the derivative, times `weight`
  const Real* targets;
  const Real* output_weights;  ///< null means 1
  const Real* parameters;
  Index count;
  Vec weight;
  Real* losses;  ///< receives one vector, without `weight`
};

namespace {

BRISKNET_INLINE Tangent squared(Vec a, Vec y, Vec /*unused*/) {
  const Vec error = a - y;
  return {error * error, error + error};
}

BRISKNET_INLINE Tangent absolute(Vec a, Vec y, Vec /*unused*/) {
  return {abs(a - y), only(a > y, 1) - only(a < y, 1)};
}

BRISKNET_INLINE Tangent huber(Vec a, Vec y, Vec delta) {
  const Vec slope = clamp(a - y, delta);
  return {slope * fma(slope, -0.5, a - y), slope};
}

BRISKNET_INLINE Tangent quantile(Vec a, Vec y, Vec q) {
  const Vec slope = only(a > y, 1 - q) - only(a < y, q);
  return {slope * (a - y), slope};
}

BRISKNET_INLINE Vec half_deviance(Vec mean, Vec log_mean, Vec y) {
  return fma(y, log(max(y, tiniest)) - log_mean, mean - y);
}

BRISKNET_INLINE Tangent poisson_after_exp(Vec z, Vec y, Vec /*unused*/) {
  const Vec mean = exp(z);
  return {half_deviance(mean, z, y), mean - y};
}

BRISKNET_INLINE Tangent poisson_after_softplus(Vec z, Vec y, Vec /*unused*/) {
  const Tangent mean = softplus(z);
  const Mask like_exp = z < -40;  // softplus equals exp to rounding here, and soon underflows
  const Vec log_slope = select(like_exp, 1, mean.slope / mean.value);
  return {half_deviance(mean.value, select(like_exp, z, log(mean.value)), y),
          mean.slope - y * log_slope};
}

/// Half the deviance, for a power between 1 and 2.
BRISKNET_INLINE Tangent tweedie_after_exp(Vec z, Vec y, Vec power) {
  const Vec a = 2 - power;
  const Vec b = power - 1;
  const Vec rising = exp(a * z);
  const Vec falling = only(y > 0, y * exp(-b * z));
  const Vec least = only(y > 0, exp(a * log(max(y, tiniest))));
  return {(b * rising + a * falling - least) / (a * b), rising - falling};
}

BRISKNET_INLINE Tangent binary_cross_entropy(Vec z, Vec y, Vec smoothing) {
  const Vec target = fma(0.5 - y, smoothing, y);
  // Mirrored so that a confident, right answer is not the difference of two large numbers.
  const Mask positive = z > 0;
  const Vec far_side = select(positive, 1 - target, target);
  const Tangent small = softplus(-abs(z));
  const Vec slope = small.slope - far_side;
  return {fma(far_side, abs(z), small.value), select(positive, -slope, slope)};
}

template <Tangent (*Function)(Vec, Vec, Vec)>
void per_output(const LossGroup& group) {
  Vec total = 0;
  for (Index i = 0; i < group.count; ++i) {
    Real* const output = group.outputs + i * lanes;
    Tangent loss = Function(load(output), load(group.targets + i * lanes), group.parameters[i]);
    if (group.output_weights != nullptr) {
      // A term of no weight adds nothing, even where it is not a number.
      const Vec weight = load(group.output_weights + i * lanes);
      loss = {only(weight > 0, loss.value * weight), only(weight > 0, loss.slope * weight)};
    }
    total += loss.value;
    store(output, loss.slope * group.weight);
  }
  store(group.losses, total);
}

void cross_entropy(const LossGroup& group) {
  const Real smoothing = group.parameters[0];
  const Vec kept = 1 - smoothing;
  const Vec spread = smoothing / static_cast<Real>(group.count);
  const auto target = [&](Index i) { return fma(load(group.targets + i * lanes), kept, spread); };

  const Vec top = largest(group.outputs, group.count);
  Vec mass = 0;
  Vec shortfall = 0;
  for (Index i = 0; i < group.count; ++i) {
    mass += target(i);
    shortfall = fma(target(i), top - load(group.outputs + i * lanes), shortfall);
  }
  const Vec total = exponentiate(group.outputs, group.count, top);
  store(group.losses, fma(mass, log(total), shortfall));

  const Vec to_probability = mass / total;
  for (Index i = 0; i < group.count; ++i) {
    Real* const output = group.outputs + i * lanes;
    store(output, fma(load(output), to_probability, -target(i)) * group.weight);
  }
}

constexpr LossFunction loss_table[] = {
    {"mse", "", true, 0, per_output<squared>},
    {"mae", "", true, 0, per_output<absolute>},
    {"huber", "", true, 1, per_output<huber>},
    {"quantile", "", true, 0.5, per_output<quantile>},
    {"poisson", "exp", true, 0, per_output<poisson_after_exp>},
    {"poisson", "softplus", true, 0, per_output<poisson_after_softplus>},
    {"tweedie", "exp", true, 1.5, per_output<tweedie_after_exp>},
    {"cross_entropy", "softmax", false, 0, cross_entropy},
    {"binary_cross_entropy", "sigmoid", false, 0, per_output<binary_cross_entropy>},
};

}  // namespace

std::span<const LossFunction> loss_functions() { return loss_table; }

double apply_loss(const LossFunction& loss, const LossTerms& terms, Block delta, Real* scratch) {
  const Index count = terms.outputs.columns;
  Real* const outputs = scratch;
  Real* const targets = outputs + count * lanes;
  Real* const row_losses = targets + count * lanes;
  Real* const term_weights = row_losses + lanes;
  const bool weighs_outputs = terms.term_weights.columns > 1;
  const bool weighs_rows = terms.weights != nullptr || terms.term_weights.columns == 1;
  const double factor = terms.factor / static_cast<double>(loss.averages_outputs ? count : 1);

  double total = 0;
  for_each_row_group(terms.outputs.rows, [&](Index first, Index rows) {
    transpose(terms.outputs.middle_rows(first, rows), outputs, lanes);
    transpose(terms.targets.middle_rows(first, rows), targets, lanes);
    if (terms.class_indices && count > 1) {
      const Vec label = load(targets);
      for (Index i = 0; i < count; ++i) store(targets + i * lanes, only(label == i, 1));
    }
    Vec weight = terms.weights == nullptr ? Vec(factor) : load(terms.weights + first) * factor;
    if (terms.term_weights.data != nullptr) {
      transpose(terms.term_weights.middle_rows(first, rows), term_weights, lanes);
      if (!weighs_outputs) weight = weight * load(term_weights);
    }
    // A row of no weight adds nothing, even where its loss would overflow.
    for (Index i = 0; weighs_rows && i < 2 * count; ++i) {
      store(outputs + i * lanes, only(weight > 0, load(outputs + i * lanes)));  // and the targets
    }
    loss.apply({outputs, targets, weighs_outputs ? term_weights : nullptr, terms.parameters, count,
                weight, row_losses});
    total += sum(only(first_lanes(rows), load(row_losses) * weight));
    if (delta.data != nullptr) {
      transpose({outputs, count, rows, lanes}, delta.row(first), delta.stride);
    }
  });
  return total;
}

}  // namespace brisknet::BRISKNET_VARIANT
