// A network that Python has saved, with the names of its inputs and outputs.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "brisknet/network.hpp"

namespace brisknet {

/// An input or an output of a model.
struct Port {
  std::string name;
  Shape shape;  ///< of one example, with the channels last
  /// The columns of the data frame that Python last trained it on, if it had one.
  std::vector<std::string> columns{};
  /// For a classifier's output of one channel, the value from which it means class 1.
  std::optional<double> threshold{};
};

/// One output for some rows.
struct Prediction {
  Shape shape;                 ///< of one row
  std::vector<double> values;  ///< row after row; a float32 result is held exactly
  /// For a free length: the step at which each row starts, and then where the last row ends.
  std::vector<std::int64_t> starts{};
  std::optional<double> threshold{};  ///< as in the output's Port

  /// The class of each row, step or pixel: its largest channel, or for a classifier of one channel
  /// whether that reaches the threshold. Throws std::domain_error if the values name no class.
  [[nodiscard]] std::vector<Index> classes() const;
};

/// Predicts as Python's `predict` does, in the same units. Any threads may call it at once.
///
/// Data that does not fit throws std::invalid_argument.
class Model {
 public:
  /// There must be a port for each input and each output of the network's graph.
  Model(std::unique_ptr<Network> network, std::vector<Port> inputs, std::vector<Port> outputs);

  [[nodiscard]] const std::vector<Port>& inputs() const { return inputs_; }
  [[nodiscard]] const std::vector<Port>& outputs() const { return outputs_; }

  /// For a model of one input and one output.
  [[nodiscard]] Prediction predict(const Input& input) const;
  /// Takes every input by its name, and returns every output by its name.
  [[nodiscard]] std::map<std::string, Prediction> predict_named(
      const std::map<std::string, Input>& inputs) const;

  /// It predicts into the caller's memory and streams. Its inputs and outputs are in the ports'
  /// order.
  [[nodiscard]] const Network& network() const { return *network_; }
  [[nodiscard]] Network& network() { return *network_; }

 private:
  [[nodiscard]] std::vector<Prediction> run(const Dataset& data) const;

  std::unique_ptr<Network> network_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
};

/// A file cannot be loaded. The message names the file, the cause and the remedy.
struct LoadError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Opens a network that Python saved, in float or in int8, without the optimizer's state. It runs
/// no code from the file. Throws LoadError, or std::bad_alloc if the model does not fit in memory.
///
/// This header's functions are built only with the CMake option BRISKNET_LOAD.
Model load(const std::filesystem::path& path);

}  // namespace brisknet
