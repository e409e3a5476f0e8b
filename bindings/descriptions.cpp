// The plain values that describe a network and its training.
#include <pybind11/stl.h>

#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "arrays.hpp"

namespace brisknet::bindings {
namespace {

py::tuple infer_signature(const std::string& operation, const Attributes& attributes,
                          const std::vector<PythonShape>& inputs) {
  const Signature signature = infer(operation, attributes, shapes_of(inputs));
  PythonShape output(signature.output.begin(), signature.output.end());
  if (has_free_length(signature.output)) output[0].reset();
  py::list parameters;
  for (const auto& [name, shape, statistic, element] : signature.parameters) {
    parameters.append(
        py::make_tuple(name, py::tuple(py::cast(shape)), statistic, element.bytes == 8));
  }
  return py::make_tuple(py::tuple(py::cast(output)), parameters, signature.attributes);
}

using LossFields = std::tuple<std::string, std::vector<double>, double, ValueId>;

Objective objective_of(const std::vector<LossFields>& losses, double l2, bool per_weight) {
  Objective objective{{}, l2, per_weight};
  for (const auto& [name, parameters, weight, value] : losses)
    objective.losses.push_back({name, parameters, weight, value});
  return objective;
}

}  // namespace

void bind_descriptions(py::module_& module) {
  using namespace py::literals;
  using std::string;

  module.def("infer", &infer_signature, "operation"_a, "attributes"_a, "inputs"_a);

  py::class_<Layer>(module, "Layer", py::module_local())
      .def(py::init<string, Attributes, string, double, string, bool, double, double, double,
                    string>(),
           "operation"_a, "attributes"_a, "activation"_a = "linear", "slope"_a = 0.01,
           "initializer"_a = "auto", "trainable"_a = true, "rate_factor"_a = 1.0,
           "bias_rate_factor"_a = 1.0, "decay_factor"_a = 1.0, "label"_a = "");

  py::class_<Objective>(module, "Objective", py::module_local())
      .def(py::init(&objective_of), "losses"_a, "l2"_a = 0.0, "per_weight"_a = false);

  py::class_<Optimizer>(module, "Optimizer", py::module_local())
      .def(py::init<string, double, double, double, bool, double, bool, double, double, bool, bool,
                    std::optional<double>>(),
           "rule"_a, "momentum"_a = 0.0, "decay"_a = 0.999, "epsilon"_a = 1e-8,
           "nesterov"_a = false, "weight_decay"_a = 0.0, "decay_biases"_a = true,
           "clip_norm"_a = 0.0, "clip_value"_a = 0.0, "rate_in_momentum"_a = false,
           "uncorrected_epsilon"_a = false, "ema_decay"_a = py::none());
}

}  // namespace brisknet::bindings
