#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <variant>
#include <vector>

#include "brisknet/data.hpp"
#include "brisknet/layers.hpp"
#include "brisknet/training.hpp"

namespace brisknet {

enum class Precision : std::uint8_t {
  float32,
  float64,
  bfloat16,  ///< float32 with the operands of products rounded; plain float32 unless BuildInfo has
             ///< it
};

/// Buffers that each hold one value per parameter.
enum class Store : std::uint8_t { weights, gradients, first_moment, second_moment };

/// A live, writable view of one parameter tensor, valid for as long as its network.
struct Tensor {
  void* data;
  Element element;
  std::vector<Index> shape;
  std::vector<Index> strides;  ///< in bytes
};

/// Where a forward pass stops.
struct Tap {
  Index layer = -1;       ///< negative counts from the end
  bool activated = true;  ///< the layer's a, or else its z
  bool operator==(const Tap&) const = default;
};

/// Every intermediate value of one forward and backward pass, as contiguous rows.
struct Trace {
  using Values = std::variant<std::vector<float>, std::vector<double>>;
  Cost cost;
  std::vector<Values> z, a, delta;
  Values input_gradient;
};

/// An input that is NaN or infinite in the network's precision.
struct NonFiniteInput : std::invalid_argument {
  NonFiniteInput(Index bad_row, Index bad_column);
  Index row;
  Index column;
};

/// A feed-forward network with its weights and its optimizer's state.
///
/// Any number of threads may call the const methods at once. A call that overlaps a non-const one
/// throws std::runtime_error, except that training waits for predictions under way. Bad arguments
/// throw std::invalid_argument and change nothing.
class Network {
 public:
  static std::unique_ptr<Network> create(Shape input, std::vector<Layer> layers,
                                         Precision precision = Precision::float32,
                                         std::uint64_t seed = 0);
  virtual ~Network() = default;

  [[nodiscard]] virtual Element element() const = 0;
  [[nodiscard]] virtual Index output_size(Tap tap = {}) const = 0;
  /// Roughly the multiplications that one row's prediction takes.
  [[nodiscard]] virtual Index work_per_row() const = 0;

  /// Each layer's tensors in order; a convolution's weights are (height * width * in) x out.
  virtual std::vector<Tensor> tensors(Store store) = 0;
  /// Call after writing through `tensors`: convolutions and batch norm cache derived values.
  virtual void weights_changed() = 0;

  virtual void set_objective(Objective objective) = 0;
  /// Keeps the moments, so that settings can follow a schedule.
  virtual void set_optimizer(Optimizer optimizer) = 0;
  virtual void reset_optimizer() = 0;

  /// Shuffles, then takes one step per batch. Throws Divergence. Use `check_finite` on new data.
  virtual Cost train_epoch(const Dataset& data, const Epoch& epoch) = 0;
  /// Fills Store::gradients from one batch and changes nothing else.
  virtual Cost compute_gradients(const Dataset& data, bool training = true) = 0;
  /// As `compute_gradients`, keeping everything computed on the way.
  virtual Trace trace(const Dataset& data, bool training = true) = 0;

  /// Throws NonFiniteInput.
  virtual void predict(const Inputs& inputs, Outputs outputs, Tap tap = {}) const = 0;
  /// Predicts, and returns the loss without the penalty (0 for a custom loss).
  [[nodiscard]] virtual double evaluate(const Dataset& data, Outputs outputs) const = 0;
  [[nodiscard]] virtual double penalty() const = 0;
  /// Throws NonFiniteInput for the first value that is not finite in this network's precision.
  virtual void check_finite(const Inputs& values) const = 0;

  Counters counters;
  std::atomic<int> max_threads = 0;  ///< 0 leaves it to `set_num_threads`
  /// Runs on the calling thread several times a second during long calls. Throw to stop the call.
  std::function<void()> poll;
};

struct BuildInfo {
  std::string isa;
  std::string compiler;
  std::string eigen;
  Index lanes;    ///< float32 values in a vector register
  bool bfloat16;  ///< whether this build, on this CPU, has bfloat16 products
};
BuildInfo build_info();

}  // namespace brisknet
