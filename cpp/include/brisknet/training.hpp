// What training minimises, how it steps, and what it reports.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "brisknet/data.hpp"

namespace brisknet {

/// Given a batch's outputs and their rows in the data set, writes the gradient of the loss with
/// respect to the outputs into contiguous rows, and returns the loss.
using CustomLoss = std::function<double(const Matrix& outputs, std::span<const std::int64_t> rows,
                                        Outputs gradient)>;

/// scale * sum(weight * loss) / rows + l2 / 2 * sum(W^2)
struct Objective {
  std::string loss = "mse";
  /// Huber's delta, the quantile or the label smoothing: one value, or one per output.
  std::vector<double> parameters{};
  double l2 = 0;
  double scale = 1;
  /// Divide both terms by the batch's total weight and neither by its rows, as scikit-learn does.
  bool per_weight = false;
  CustomLoss custom{};  ///< replaces the whole first term when `loss` is "custom"
};

/// The formulas are PyTorch's, unless one of the last two options selects scikit-learn's.
struct Optimizer {
  std::string rule = "adam";  ///< "sgd", "adam" or "rmsprop"
  double momentum = 0.9;      ///< Adam's beta1
  double decay = 0.999;       ///< of the mean squared gradient: Adam's beta2, RMSprop's alpha
  double epsilon = 1e-8;
  bool nesterov = false;
  double weight_decay = 0;  ///< decoupled, as in AdamW
  bool decay_biases = true;
  double clip_norm = 0;  ///< 0 is off
  double clip_value = 0;
  bool rate_in_momentum = false;     ///< SGD's buffer sums rate * gradient
  bool uncorrected_epsilon = false;  ///< Adam adds epsilon before its bias correction
};

struct Epoch {
  Index batch_size = 32;
  double rate = 1e-3;
  std::span<const double> rates{};  ///< one per step; replaces `rate` unless empty
  bool shuffle = true;
  double seconds = std::numeric_limits<double>::infinity();  ///< no step starts after this
};

/// The two terms of the objective, averaged over `rows` rows.
struct Cost {
  double loss = 0;
  double penalty = 0;
  Index rows = 0;
};

/// With the seed, the whole state of the random numbers and of the bias corrections.
struct Counters {
  std::uint64_t steps = 0;
  std::uint64_t epochs = 0;
  std::uint64_t optimizer_steps = 0;
};

/// An epoch met a non-finite value. Its weights were restored and the optimizer's state cleared.
struct Divergence : std::runtime_error {
  using std::runtime_error::runtime_error;
};

std::vector<std::string> loss_names();
std::vector<std::string> optimizer_names();

}  // namespace brisknet
