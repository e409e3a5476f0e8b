// What a recurrent cell does with one vector of units in one step. The formulas are PyTorch's.
//
// A line of gates has a block for each gate, `pitch` values apart. A cell gets two such lines: x,
// the product of the input, and u, that of the state h, each with its bias.
#pragma once

#include "kernels/block.hpp"
#include "simd/vec.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// One vector of units in a line of gates.
template <typename Value>
struct GatesOf {
  Value* first;
  Index pitch;

  BRISKNET_INLINE Vec operator[](Index gate) const { return load(first + gate * pitch); }
  BRISKNET_INLINE void set(Index gate, Vec value) const { store(first + gate * pitch, value); }
};
using Gates = GatesOf<Real>;
using ConstGates = GatesOf<const Real>;

/// A gate needs only a small absolute error, which costs less this way than by an exponential.
BRISKNET_INLINE Vec sigmoid_gate(Vec z) { return fma(tanh(z * 0.5), 0.5, 0.5); }

// `forward` returns the new h. It fills `kept` blocks of a line for `backward`, unless that is
// null. `backward` gets dL/dh. It overwrites the kept line with dL/dx, writes dL/du, and returns
// the part of dL/d(earlier h) that does not pass through u. `cell` is the LSTM's c, or its delta.

/// h = tanh(x + u), or its ReLU.
template <bool Relu>
struct SimpleCell {
  static constexpr Index gates = 1;
  static constexpr Index kept = 1;
  /// The kept block that holds dL/du of the last gate. For the others it equals dL/dx.
  static constexpr Index last_state_delta = 0;

  BRISKNET_INLINE static Vec forward(ConstGates x, ConstGates u, Vec /*h*/, Real* /*cell*/,
                                     Gates keep) {
    const Vec h = Relu ? max(x[0] + u[0], 0) : tanh(x[0] + u[0]);
    if (keep.first != nullptr) keep.set(0, h);
    return h;
  }

  BRISKNET_INLINE static Vec backward(Vec delta, Vec /*h*/, Real* /*cell*/, Gates line, Gates du) {
    const Vec h = line[0];
    const Vec dz = Relu ? only(h > 0, delta) : delta * fma(h, -h, 1);
    line.set(0, dz);
    du.set(0, dz);
    return 0;
  }
};

/// The gates are reset, update and new.
struct GruCell {
  static constexpr Index gates = 3;
  static constexpr Index kept = 4;
  static constexpr Index last_state_delta = 3;

  BRISKNET_INLINE static Vec forward(ConstGates x, ConstGates u, Vec h, Real* /*cell*/,
                                     Gates keep) {
    const Vec reset = sigmoid_gate(x[0] + u[0]);
    const Vec update = sigmoid_gate(x[1] + u[1]);
    const Vec recalled = u[2];
    const Vec candidate = tanh(fma(reset, recalled, x[2]));
    if (keep.first != nullptr) {
      keep.set(0, reset);
      keep.set(1, update);
      keep.set(2, candidate);
      keep.set(3, recalled);
    }
    return fma(update, h - candidate, candidate);
  }

  BRISKNET_INLINE static Vec backward(Vec delta, Vec h, Real* /*cell*/, Gates line, Gates du) {
    const Vec reset = line[0], update = line[1], candidate = line[2], recalled = line[3];
    const Vec taken = delta * (1 - update);
    const Vec d_candidate = taken * fma(candidate, -candidate, 1);
    const Vec d_recalled = d_candidate * reset;
    const Vec d_reset = d_recalled * recalled * (1 - reset);
    const Vec d_update = taken * update * (h - candidate);
    line.set(0, d_reset);
    line.set(1, d_update);
    line.set(2, d_candidate);
    line.set(3, d_recalled);
    du.set(0, d_reset);
    du.set(1, d_update);
    du.set(2, d_recalled);
    return delta * update;
  }
};

/// The gates are input, forget, cell and output.
struct LstmCell {
  static constexpr Index gates = 4;
  static constexpr Index kept = 5;
  static constexpr Index last_state_delta = 3;

  BRISKNET_INLINE static Vec forward(ConstGates x, ConstGates u, Vec /*h*/, Real* cell,
                                     Gates keep) {
    const Vec in = sigmoid_gate(x[0] + u[0]);
    const Vec forget = sigmoid_gate(x[1] + u[1]);
    const Vec candidate = tanh(x[2] + u[2]);
    const Vec out = sigmoid_gate(x[3] + u[3]);
    const Vec earlier = load(cell);
    const Vec c = fma(forget, earlier, in * candidate);
    store(cell, c);
    if (keep.first != nullptr) {
      keep.set(0, in);
      keep.set(1, forget);
      keep.set(2, candidate);
      keep.set(3, out);
      keep.set(4, earlier);
    }
    return out * tanh(c);
  }

  BRISKNET_INLINE static Vec backward(Vec delta, Vec /*h*/, Real* cell, Gates line, Gates du) {
    const Vec in = line[0], forget = line[1], candidate = line[2], out = line[3], earlier = line[4];
    const Vec shown = tanh(fma(forget, earlier, in * candidate));
    const Vec d_cell = fma(delta * out, fma(shown, -shown, 1), load(cell));
    store(cell, d_cell * forget);
    const auto write = [&](Index gate, Vec value) {
      line.set(gate, value);
      du.set(gate, value);
    };
    write(0, d_cell * candidate * fma(in, -in, in));
    write(1, d_cell * earlier * fma(forget, -forget, forget));
    write(2, d_cell * in * fma(candidate, -candidate, 1));
    write(3, delta * shown * fma(out, -out, out));
    return 0;
  }
};

}  // namespace brisknet::BRISKNET_VARIANT
