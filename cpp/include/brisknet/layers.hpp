// The description of a network: plain values, with no weights and no behaviour.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "brisknet/data.hpp"

namespace brisknet {

/// One example. A row of features is 1 x 1 x features, a signal 1 x length x channels.
struct Shape {
  Index height = 1;
  Index width = 1;
  Index channels = 1;

  [[nodiscard]] Index pixels() const { return height * width; }
  [[nodiscard]] Index size() const { return pixels() * channels; }
};

struct Extent {
  Index height = 1;
  Index width = 1;
  bool operator==(const Extent&) const = default;
};

struct Padding {
  Index top = 0;
  Index left = 0;
  Index bottom = 0;
  Index right = 0;
  bool operator==(const Padding&) const = default;
};

/// A rectangle that slides over an image.
struct Window {
  Extent size{};
  Extent stride{};
  Padding padding{};
};

struct Dense {
  Index units;
};
struct Convolution {
  Index filters;
  Window window;
};
struct MaxPool {
  Window window;
};
/// Padding counts towards the divisor.
struct AveragePool {
  Window window;
};
struct Flatten {};
/// x * scale + offset.
struct Rescale {
  double scale = 1;
  double offset = 0;
};
/// (x - mean) / deviation per channel, with statistics that the caller sets.
struct Standardize {};
struct BatchNorm {
  double momentum = 0.1;
  double epsilon = 1e-5;
};
struct LayerNorm {
  double epsilon = 1e-5;
};
struct Dropout {
  double rate;
};
struct RandomFlip {
  bool horizontal = true;
  bool vertical = false;
};
/// Moves an image by up to `limit` pixels each way, shifting in zeros.
struct RandomShift {
  Extent limit;
};
/// Replaces the last columns, which hold codes from 0 to levels - 1, by a learned vector each.
/// Any other value gives zeros.
struct CategoryEmbedding {
  std::vector<Index> levels;
  Index size = 8;
};
/// Appends `size` learned functions of each of some columns, each a sum of `terms` basis functions.
struct NumberEmbedding {
  Index start;
  Index columns;
  Index terms = 16;
  Index size = 4;
};
/// The basis is ramps across equal parts of [-1, 1].
struct PiecewiseEmbedding {
  NumberEmbedding numbers;
};
/// The basis is cosines with learned frequencies and phases.
struct PeriodicEmbedding {
  NumberEmbedding numbers;
  double frequency_scale = 0.1;  ///< the deviation of the first frequencies
};
/// x times a learned factor per channel.
struct Scale {};
/// x + share * (function(x) - x), with a learned share per channel.
struct Blend {
  std::string function;
};
/// Leaves only the layer's activation.
struct Identity {};

using Operation =
    std::variant<Dense, Convolution, MaxPool, AveragePool, Flatten, Rescale, Standardize, BatchNorm,
                 LayerNorm, Dropout, RandomFlip, RandomShift, CategoryEmbedding, PiecewiseEmbedding,
                 PeriodicEmbedding, Scale, Blend, Identity>;

/// z = operation(input), a = activation(z).
struct Layer {
  Operation operation;
  std::string activation = "linear";
  double slope = 0.01;  ///< of "leaky_relu" below zero
  std::string initializer = "auto";
  bool trainable = true;
  double rate_factor = 1;       ///< multiplies the learning rate, except for biases
  double bias_rate_factor = 1;  ///< multiplies the learning rate of biases
  double decay_factor = 1;      ///< multiplies the optimizer's weight decay
};

std::vector<std::string> activation_names();
std::vector<std::string> initializer_names();

}  // namespace brisknet
