#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "brisknet/data.hpp"
#include "brisknet/errors.hpp"
#include "brisknet/graph.hpp"
#include "brisknet/training.hpp"

namespace brisknet {

enum class Precision : std::uint8_t {
  float32,
  float64,
  /// float32 with the operands of products rounded, or plain float32 unless BuildInfo has it.
  bfloat16,
};

/// A value to read: a call's a, or its z if not `activated`.
struct Tap {
  ValueId value;
  bool activated = true;
  bool operator==(const Tap&) const = default;
};

/// All that training changes, as it stood between two steps. Each list has an array for each
/// parameter, layer by layer. The moments are empty until the optimizer has taken a step.
template <typename Array>
struct StateOf {
  std::vector<Array> weights;
  std::vector<Array> first_moments{};
  std::vector<Array> second_moments{};
  Counters counters{};
  /// The weights that the steps move, if `weights` are their moving average. Otherwise empty.
  std::vector<Array> unaveraged{};
};
using State = StateOf<Values>;
using StateView = StateOf<ValuesView>;

struct Gradients {
  Cost cost;
  std::vector<Values> parameters;  ///< zeros for statistics
};

/// Every intermediate value of one forward and backward pass, as contiguous rows.
struct Trace : Gradients {
  std::vector<Values> z, a, delta;  ///< of each call
  std::vector<Values> inputs;       ///< the gradient of each input
};

/// How threads divide the work of a call. Every way gives the same bits.
enum class Division : std::uint8_t {
  automatic,  ///< by the shapes and by timing, on as many threads as pay
  rows,
  columns,  ///< of each layer that allows it
};

/// A network with its weights and its optimizer's state.
///
/// The const methods only read. Any thread may call them at any time, and they never wait for more
/// than one update of the weights. While an epoch is under way, predictions use the weights from
/// before it. The other methods take ownership: one thread at a time may call them, and they throw
/// Busy if another keeps it for long. Bad arguments throw std::invalid_argument and change nothing.
class Network {
 public:
  static std::unique_ptr<Network> create(Graph graph, Precision precision = Precision::float32,
                                         std::uint64_t seed = 0);
  virtual ~Network() = default;

  [[nodiscard]] virtual const Graph& graph() const = 0;
  [[nodiscard]] virtual const Shape& shape(ValueId value) const = 0;
  [[nodiscard]] virtual const std::vector<ParameterInfo>& parameters() const = 0;
  /// The type of the weights and the outputs.
  [[nodiscard]] virtual Element element() const = 0;
  /// Roughly the multiplications that one row's prediction takes.
  [[nodiscard]] virtual Index work_per_row() const = 0;

  /// Writes the graph's outputs, or else the `taps`. Throws NonFiniteInput.
  virtual void predict(std::span<const Input> inputs, std::span<const Output> outputs,
                       std::span<const Tap> taps = {}) const = 0;
  void predict(const Input& input, const Output& output) const {
    predict({&input, 1}, {&output, 1});
  }
  /// As `predict`, but dropout is in force, with masks that the seed and a row's place decide.
  virtual void predict_with_dropout(std::span<const Input> inputs, std::span<const Output> outputs,
                                    std::uint64_t seed) const = 0;
  /// Writes dL/d(input) for each input, where the targets hold dL/d(value) for each of `values`.
  virtual void input_gradients(const Dataset& data, std::span<const ValueId> values,
                               std::span<const Output> gradients) const = 0;
  /// Writes d(value)/d(input) for each input, row by row as (the value's size, the input's size).
  virtual void jacobians(std::span<const Input> inputs, ValueId value,
                         std::span<const Output> results) const = 0;
  /// For a value with a free length, whose rows are written end to end: where each row's steps will
  /// start, and then where the last row's will end.
  [[nodiscard]] virtual std::vector<std::int64_t> step_starts(const Dataset& data,
                                                              ValueId value) const = 0;
  /// Predicts as if each row's sequences carried on from those of the last call. `state` holds
  /// `state_size()` values for each row, which start as zeros.
  virtual void stream(std::span<const Input> inputs, std::span<const Output> outputs,
                      const Output& state) const = 0;
  /// Throws std::invalid_argument if a layer cannot stream.
  [[nodiscard]] virtual Index state_size() const = 0;
  /// Predicts, and returns each loss (0 for a custom one) and then the penalty.
  [[nodiscard]] virtual std::vector<double> evaluate(const Dataset& data,
                                                     const Objective& objective,
                                                     std::span<const Output> outputs,
                                                     std::span<const Tap> taps = {}) const = 0;
  /// Throws NonFiniteInput for the first value that is not finite in this network's precision.
  virtual void check_finite(const Input& values) const = 0;

  /// Copies the last whole step, even from the middle of an epoch.
  [[nodiscard]] virtual State state(bool with_moments = true) const = 0;
  [[nodiscard]] virtual Values parameter(Index index) const = 0;
  [[nodiscard]] virtual Counters counters() const = 0;

  /// Replaces all the weights at once. An empty array keeps its parameter as it is.
  virtual void set_weights(std::span<const ValuesView> weights) = 0;
  /// Moves each weight and statistic by `share` of the way to that of a network with the same
  /// parameters and precision.
  virtual void blend_weights(const Network& other, double share) = 0;
  /// Replaces everything at once. Moments that are left out become zero.
  virtual void set_state(const StateView& state) = 0;

  /// Shuffles, then takes one step per batch. An exception keeps the steps taken, except for
  /// Divergence. The values in `data` are not checked: use `check_finite` on new data.
  virtual Cost train_epoch(const Dataset& data, const Objective& objective,
                           const Optimizer& optimizer, const Epoch& epoch) = 0;
  /// The gradients of one batch. It changes nothing, but uses the memory of training.
  virtual Gradients gradients(const Dataset& data, const Objective& objective,
                              bool training = true) = 0;
  /// As `gradients`, with everything that is computed on the way.
  virtual Trace trace(const Dataset& data, const Objective& objective, bool training = true) = 0;

  /// Runs `function` as the owner, so that no other thread changes the network between its calls.
  /// While another thread is the owner, `pause` is called between tries.
  virtual void reserve(const std::function<void()>& function,
                       const std::function<void()>& pause = {}) = 0;

  std::atomic<int> max_threads = 0;  ///< 0 leaves it to `set_num_threads`
  /// Anything but `automatic` also forces the use of `max_threads`, which is meant for tests.
  std::atomic<Division> division = Division::automatic;
  /// Under a forced division, into how many parts the last call did divide the rows or columns.
  mutable std::atomic<int> parts_used = 0;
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
