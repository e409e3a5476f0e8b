#include "kernels/embeddings.hpp"

#include <algorithm>
#include <numbers>

#include "kernels/functions.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

/// Embedded columns start anywhere in a row, so their neighbours are not padding.
BRISKNET_INLINE Vec load_some(const Real* from, Index count) {
  if (count == lanes) return load(from);
  Real values[lanes] = {};
  std::copy_n(from, count, values);
  return load(values);
}

BRISKNET_INLINE void store_some(Real* to, Index count, Vec value) {
  if (count == lanes) return store(to, value);
  Real values[lanes];
  store(values, value);
  std::copy_n(values, count, to);
}

BRISKNET_INLINE void add_into(Real* sum, Vec a, Vec b) { store(sum, fma(a, b, load(sum))); }

/// Term k rises from -1 to 1 across the k-th of equal parts of [-1, 1].
struct Ramps {
  Real terms;

  explicit Ramps(const Expansion& expansion) : terms(static_cast<Real>(expansion.terms())) {}

  [[nodiscard]] BRISKNET_INLINE Tangent at(Index k, Index /*column*/, Vec x) const {
    const Vec line = fma(x, terms, terms - static_cast<Real>(2 * k + 1));
    return {clamp(line, 1), only(abs(line) < 1, terms)};
  }
  /// Given dL/d(term) * slope, adds to the basis's own gradients and returns dL/dx.
  BRISKNET_INLINE static Vec chain(Index /*k*/, Index /*column*/, Vec /*x*/, Vec inner,
                                   const ExpansionTensors* /*gradients*/) {
    return inner;
  }
};

struct Waves {
  ExpansionTensors tensors;

  explicit Waves(const Expansion& expansion) : tensors(expansion.tensors) {}

  /// The slope is along the number of turns.
  [[nodiscard]] BRISKNET_INLINE Tangent at(Index k, Index column, Vec x) const {
    const Vec turn = 2 * std::numbers::pi;
    const Vec angle = turn * fma(load(tensors.frequencies.row(k) + column), x,
                                 load(tensors.phases.row(k) + column));
    return {cos(angle), -turn * sin(angle)};
  }
  BRISKNET_INLINE Vec chain(Index k, Index column, Vec x, Vec inner,
                            const ExpansionTensors* gradients) const {
    if (gradients != nullptr) {
      add_into(gradients->frequencies.row(k) + column, inner, x);
      add_into(gradients->phases.row(k) + column, inner, 1);
    }
    return inner * load(tensors.frequencies.row(k) + column);
  }
};

template <typename Basis>
void expand(const Expansion& expansion, ConstBlock input, Block output, Real* values) {
  const Basis basis(expansion);
  const Block weights = expansion.tensors.weights;
  const Index terms = expansion.terms();
  const Index size = expansion.size;
  copy(input, output.middle_columns(0, input.columns));
  for (Index c = 0; c < weights.columns; c += lanes) {
    const Index count = std::min(lanes, weights.columns - c);
    for (Index r = 0; r < input.rows; ++r) {
      const Vec x = load_some(input.row(r) + expansion.start + c, count);
      for (Index k = 0; k < terms; ++k) store(values + k * lanes, basis.at(k, c, x).value);
      for (Index j = 0; j < size; ++j) {
        Vec total = 0;
        for (Index k = 0; k < terms; ++k) {
          total = fma(load(values + k * lanes), load(weights.row(k * size + j) + c), total);
        }
        store_some(output.row(r) + input.columns + j * weights.columns + c, count, total);
      }
    }
  }
}

template <typename Basis>
void contract(const Expansion& expansion, ConstBlock input, ConstBlock delta,
              const ExpansionTensors* gradients, Block input_delta, Real* deltas) {
  const Basis basis(expansion);
  const Block weights = expansion.tensors.weights;
  const Index terms = expansion.terms();
  const Index size = expansion.size;
  if (input_delta.data != nullptr) copy(delta.middle_columns(0, input.columns), input_delta);
  for (Index c = 0; c < weights.columns; c += lanes) {
    const Index count = std::min(lanes, weights.columns - c);
    const Index place = expansion.start + c;
    for (Index r = 0; r < input.rows; ++r) {
      for (Index j = 0; j < size; ++j) {
        store(deltas + j * lanes,
              load_some(delta.row(r) + input.columns + j * weights.columns + c, count));
      }
      const Vec x = load_some(input.row(r) + place, count);
      Vec x_delta = load_some(delta.row(r) + place, count);
      for (Index k = 0; k < terms; ++k) {
        const Tangent term = basis.at(k, c, x);
        Vec term_delta = 0;
        for (Index j = 0; j < size; ++j) {
          const Vec output_delta = load(deltas + j * lanes);
          term_delta = fma(output_delta, load(weights.row(k * size + j) + c), term_delta);
          if (gradients == nullptr) continue;
          add_into(gradients->weights.row(k * size + j) + c, term.value, output_delta);
        }
        x_delta += basis.chain(k, c, x, term_delta * term.slope, gradients);
      }
      if (input_delta.data != nullptr) store_some(input_delta.row(r) + place, count, x_delta);
    }
  }
}

}  // namespace

void expansion_forward(const Expansion& expansion, ConstBlock input, Block output, Real* scratch) {
  const bool periodic = expansion.tensors.frequencies.data != nullptr;
  (periodic ? expand<Waves> : expand<Ramps>)(expansion, input, output, scratch);
}

void expansion_backward(const Expansion& expansion, ConstBlock input, ConstBlock delta,
                        const ExpansionTensors* gradients, Block input_delta, Real* scratch) {
  const bool periodic = expansion.tensors.frequencies.data != nullptr;
  (periodic ? contract<Waves> : contract<Ramps>)(expansion, input, delta, gradients, input_delta,
                                                 scratch);
}

}  // namespace brisknet::BRISKNET_VARIANT
