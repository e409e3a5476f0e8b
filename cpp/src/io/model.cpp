// Predictions by name, into memory of their own.
#include "brisknet/model.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <utility>

#include "base/require.hpp"
#include "io/refusal.hpp"

namespace brisknet {
namespace {

/// The values in one example, or with a free length in one step.
Index fixed_size(const Shape& shape) {
  return std::reduce(shape.begin() + (has_free_length(shape) ? 1 : 0), shape.end(), Index{1},
                     std::multiplies{});
}

std::string names_of(const std::vector<Port>& ports) {
  std::string text;
  for (const Port& port : ports)
    text.append(text.empty() ? "" : ", ").append(io::in_quotes(port.name));
  return text;
}

void check_input(const Port& port, const Input& input, Index rows) {
  const auto refuse = [&](const std::string& cause) {
    throw std::invalid_argument("predict: the input " + io::in_quotes(port.name) + " " + cause);
  };
  const bool is_free = has_free_length(port.shape);
  if (std::holds_alternative<Sequences>(input) != is_free) {
    refuse(is_free ? "has a free length. Pass Sequences."
                   : "has a fixed shape. Pass a Matrix with one example in each row.");
  }
  if (column_count(input) != fixed_size(port.shape)) {
    refuse("takes " + std::to_string(fixed_size(port.shape)) + " values in each " +
           (is_free ? "step" : "row") + ", but got " + std::to_string(column_count(input)) + ".");
  }
  if (row_count(input) != rows) {
    refuse("has " + std::to_string(row_count(input)) + " rows, but the first has " +
           std::to_string(rows) + ". Pass one row of each input for each example.");
  }
  if (const auto* sparse = std::get_if<SparseMatrix>(&input)) sparse->validate();
  if (const auto* sequences = std::get_if<Sequences>(&input)) sequences->validate();
}

}  // namespace

std::vector<Index> Prediction::classes() const {
  const Index channels = shape.back();
  if (channels < 2 && !threshold) {
    throw std::domain_error("classes: one output that is no classifier's names no class");
  }
  std::vector<Index> found;
  for (auto line = values.begin(); values.end() - line >= channels; line += channels) {
    const auto largest = std::max_element(line, line + channels);
    if (std::isinf(*largest) ||
        std::any_of(line, line + channels, [](double value) { return std::isnan(value); })) {
      throw std::domain_error("classes: an output is not finite. Check the scale of the inputs.");
    }
    found.push_back(threshold && channels == 1 ? Index{*line >= *threshold ? 1 : 0}
                                               : largest - line);
  }
  return found;
}

Model::Model(std::unique_ptr<Network> network, std::vector<Port> inputs, std::vector<Port> outputs)
    : network_(std::move(network)), inputs_(std::move(inputs)), outputs_(std::move(outputs)) {
  const auto shape = [this](ValueId value) { return network_->shape(value); };
  require(network_ && std::ranges::equal(inputs_, network_->graph().inputs, {}, &Port::shape) &&
              std::ranges::equal(outputs_, network_->graph().outputs, {}, &Port::shape, shape),
          "a model needs a network, and a port of the same shape for each input and output");
}

Prediction Model::predict(const Input& input) const {
  if (inputs_.size() > 1 || outputs_.size() > 1) {
    throw std::invalid_argument("predict: the model maps " + names_of(inputs_) + " to " +
                                names_of(outputs_) + ". Use predict_named.");
  }
  return std::move(run({{input}, {}})[0]);
}

std::map<std::string, Prediction> Model::predict_named(
    const std::map<std::string, Input>& inputs) const {
  const auto is_given = [&](const Port& port) { return inputs.contains(port.name); };
  if (inputs.size() != inputs_.size() || !std::ranges::all_of(inputs_, is_given))
    throw std::invalid_argument("predict: pass exactly the inputs " + names_of(inputs_) + ".");
  Dataset data;
  for (const Port& port : inputs_) data.inputs.push_back(inputs.at(port.name));
  std::vector<Prediction> predictions = run(data);
  std::map<std::string, Prediction> named;
  for (std::size_t i = 0; i < outputs_.size(); ++i)
    named.emplace(outputs_[i].name, std::move(predictions[i]));
  return named;
}

std::vector<Prediction> Model::run(const Dataset& data) const {
  for (std::size_t i = 0; i < inputs_.size(); ++i)
    check_input(inputs_[i], data.inputs[i], data.size());

  const bool is_single = network_->element() == Element::of<float>();
  std::vector<Prediction> predictions(outputs_.size());
  std::vector<std::vector<float>> singles(outputs_.size());
  std::vector<Output> room;
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    Prediction& prediction = predictions[i];
    prediction.shape = outputs_[i].shape;
    prediction.threshold = outputs_[i].threshold;
    Index count = data.size();
    if (has_free_length(prediction.shape)) {
      prediction.starts = network_->step_starts(data, network_->graph().outputs[i]);
      count = prediction.starts.back();
    }
    prediction.values.resize(count * fixed_size(prediction.shape));
    singles[i].resize(is_single ? prediction.values.size() : 0);
    room.push_back(is_single ? Output(std::span(singles[i])) : std::span(prediction.values));
  }
  network_->predict(data.inputs, room);
  for (std::size_t i = 0; i < outputs_.size(); ++i)
    std::ranges::copy(singles[i], predictions[i].values.begin());
  return predictions;
}

}  // namespace brisknet
