// What the library throws besides std::invalid_argument and std::bad_alloc.
#pragma once

#include <cstddef>
#include <stdexcept>

namespace brisknet {

/// An operation cannot take its inputs' shapes. From `infer`, the message continues the sentence
/// "The layer got these shapes, but ...".
struct ShapeError : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

/// A value of an input is NaN or infinite in the network's precision.
struct NonFiniteInput : std::invalid_argument {
  NonFiniteInput(std::ptrdiff_t bad_input, std::ptrdiff_t bad_row, std::ptrdiff_t bad_column);
  std::ptrdiff_t input;
  std::ptrdiff_t row;
  std::ptrdiff_t column;
};

/// A value that an embedding reads is not one of its tokens.
struct BadToken : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

/// An epoch met a non-finite value. Its weights were restored and the optimizer's state cleared.
struct Divergence : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Another call is changing the network, and this one changed nothing.
struct Busy : std::runtime_error {
  using std::runtime_error::runtime_error;
};

}  // namespace brisknet
