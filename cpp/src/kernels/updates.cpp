// To add an optimizer, define its step and give it a line in the table. A rule is given one vector
// of gradients and the addresses of its moments, and returns what to subtract from the weights.
#include "kernels/updates.hpp"

#include <algorithm>
#include <limits>

#include "kernels/functions.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

/// Kept above zero, so that a parameter that never had a gradient is not 0 / 0.
Vec usable_epsilon(double epsilon) { return std::max<double>(epsilon, tiniest); }

/// moment = keep * moment + addend
BRISKNET_INLINE Vec decay_into(Real* moment, Vec keep, Vec addend) {
  const Vec value = fma(keep, load(moment), addend);
  store(moment, value);
  return value;
}

struct Sgd {
  static constexpr bool has_second_moment = false;
  bool plain, nesterov;
  Vec momentum, inner_rate, outer_rate;

  Sgd(const Optimizer& o, const UpdateSettings& s)
      : plain(o.momentum == 0),
        nesterov(o.nesterov),
        momentum(o.momentum),
        inner_rate(o.rate_in_momentum ? s.rate : 1),
        outer_rate(o.rate_in_momentum ? 1 : s.rate) {}

  BRISKNET_INLINE Vec operator()(Vec gradient, Real* first, Real* /*second*/) const {
    const Vec push = inner_rate * gradient;
    if (plain) return outer_rate * push;
    const Vec velocity = decay_into(first, momentum, push);
    return outer_rate * (nesterov ? fma(momentum, velocity, push) : velocity);
  }
};

struct Adam {
  static constexpr bool has_second_moment = true;
  Vec keep_first, take_first, keep_second, take_second, rate, epsilon;

  // Both bias corrections are moved into the rate and epsilon, which leaves one division.
  Adam(const Optimizer& o, const UpdateSettings& s)
      : keep_first(o.momentum),
        take_first(1 - o.momentum),
        keep_second(o.decay),
        take_second(1 - o.decay),
        rate(s.rate * s.second_correction / s.first_correction),
        epsilon(usable_epsilon(o.epsilon * (o.uncorrected_epsilon ? 1 : s.second_correction))) {}

  BRISKNET_INLINE Vec operator()(Vec gradient, Real* first, Real* second) const {
    const Vec mean = decay_into(first, keep_first, take_first * gradient);
    const Vec square = decay_into(second, keep_second, take_second * gradient * gradient);
    return rate * mean / (sqrt(square) + epsilon);
  }
};

struct RmsProp {
  static constexpr bool has_second_moment = true;
  bool plain;
  Vec momentum, keep, take, rate, epsilon;

  RmsProp(const Optimizer& o, const UpdateSettings& s)
      : plain(o.momentum == 0),
        momentum(o.momentum),
        keep(o.decay),
        take(1 - o.decay),
        rate(s.rate),
        epsilon(usable_epsilon(o.epsilon)) {}

  BRISKNET_INLINE Vec operator()(Vec gradient, Real* first, Real* second) const {
    const Vec square = decay_into(second, keep, take * gradient * gradient);
    const Vec direction = gradient / (sqrt(square) + epsilon);
    return rate * (plain ? direction : decay_into(first, momentum, direction));
  }
};

template <typename Rule>
double update(const UpdateTerms& terms, const UpdateSettings& settings) {
  const Rule rule(*settings.optimizer, settings);
  const Vec scale = settings.gradient_scale;
  const Vec l2 = settings.l2;
  const Vec shrink = settings.rate * settings.weight_decay;
  const Block weights = terms.weights;
  const Index last = padded(weights.columns) - lanes;
  const Mask valid = last_vector_mask(weights.columns);

  Vec squares = 0;
  Vec probe = 0;  // finite only if all that was added to it is
  for (Index r = 0; r < weights.rows; ++r) {
    const Real* const gradient = terms.gradient.row(r);
    Real* const row = weights.row(r);
    Real* const first = terms.first_moment + r * weights.stride;
    Real* const second = terms.second_moment + r * weights.stride;
    const auto step = [&](Index c, Vec data_gradient) BRISKNET_INLINE_LAMBDA {
      const Vec before = load(row + c);
      const Vec change = rule(fma(l2, before, scale * data_gradient), first + c, second + c);
      const Vec after = before - fma(shrink, before, change);
      store(row + c, after);
      squares = fma(before, before, squares);
      probe += Rule::has_second_moment ? after + load(second + c) : after;
    };
    for (Index c = 0; c < last; c += lanes) step(c, load(gradient + c));
    step(last, only(valid, load(gradient + last)));
  }
  return sum(fma(probe, 0, squares));
}

constexpr UpdateRule rule_table[] = {
    {"sgd", update<Sgd>},
    {"adam", update<Adam>},
    {"rmsprop", update<RmsProp>},
};

}  // namespace

std::span<const UpdateRule> update_rules() { return rule_table; }

void store_gradient(ConstBlock gradient, ConstBlock weights, Real l2, Real limit, Block to) {
  for_each_vector(gradient, [=](Index r, Index c) {
    store(to.row(r) + c,
          clamp(fma(l2, load(weights.row(r) + c), load(gradient.row(r) + c)), limit));
  });
}

}  // namespace brisknet::BRISKNET_VARIANT
