// What training minimises, how it steps, and what it reports.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "brisknet/data.hpp"
#include "brisknet/graph.hpp"

namespace brisknet {

/// Given a batch's outputs and their rows in the data set, writes the gradient of the loss with
/// respect to the outputs into contiguous rows, and returns the loss.
using CustomLoss = std::function<double(const Matrix& outputs, std::span<const std::int64_t> rows,
                                        Output gradient)>;

/// weight * sum(row's weight * row's loss) / rows
struct Loss {
  std::string name = "mse";
  /// Huber's delta, the quantile, Tweedie's power or the label smoothing: one, or one per output.
  std::vector<double> parameters{};
  double weight = 1;
  /// The value that it reads. By default the n-th loss reads the n-th output.
  std::optional<ValueId> value{};
  CustomLoss custom{};  ///< gives all but `weight`, when the name is "custom"
};

/// The sum of the losses + l2 / 2 * sum(W^2)
struct Objective {
  std::vector<Loss> losses{Loss{}};
  double l2 = 0;
  /// Divide both terms by the batch's total weight and neither by its rows, as scikit-learn does.
  /// That is the weight in the first loss.
  bool per_weight = false;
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
  /// With this, the network's weights are a moving average of those that the steps move. Step t
  /// gives those the share max(1 - ema_decay, 4 / (t + 3)), so that the start is soon forgotten.
  std::optional<double> ema_decay{};
};

struct Epoch {
  Index batch_size = 32;
  double rate = 1e-3;
  std::span<const double> rates{};  ///< one per step; replaces `rate` unless empty
  bool shuffle = true;
  double seconds = std::numeric_limits<double>::infinity();  ///< no step starts after this
  /// Go on with an epoch that was cut short, on the same data, and do not begin a new one. Then
  /// `rates` are those of the steps that remain.
  bool resume = false;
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
  std::uint64_t epochs = 0;           ///< that have ended
  std::uint64_t optimizer_steps = 0;  ///< since the optimizer's state was cleared
  std::uint64_t epoch_steps = 0;      ///< of an epoch that is under way or was cut short
};

std::vector<std::string> loss_names();
std::vector<std::string> optimizer_names();

}  // namespace brisknet
