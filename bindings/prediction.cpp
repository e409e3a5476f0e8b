// Predictions, streams and derivatives.
#include <optional>

#include "network.hpp"

namespace brisknet::bindings {
namespace {

py::list predict(const Network& network, const py::tuple& given, const Taps& taps) {
  const Dataset data{inputs_of(given), {}};
  const Results results(network, data, taps);
  run(network, data.inputs, data.size(),
      [&] { network.predict(data.inputs, results.outputs, results.taps); });
  return results.arrays;
}

/// Empty unless `given` is a plain array of this input's shape, which can be read in place.
std::optional<Input> try_input(const Network& network, ValueId input, const py::handle& given,
                               const py::handle& example_shape) {
  static const py::handle ndarray = py::type::handle_of(py::array());
  if (!py::type::handle_of(given).is(ndarray)) return {};
  const auto array = py::reinterpret_borrow<py::array>(given);
  if (array.ndim() != PyTuple_GET_SIZE(example_shape.ptr()) + 1 || array.shape(0) == 0) return {};
  const bool is_free = has_free_length(network.shape(input));
  for (py::ssize_t axis = is_free ? 2 : 1; axis < array.ndim(); ++axis) {
    if (array.shape(axis) != PyLong_AsSsize_t(PyTuple_GET_ITEM(example_shape.ptr(), axis - 1)))
      return {};
  }
  if (is_free) return try_sequences(array);
  return try_matrix(array);
}

py::object try_predict(const Network& network, const py::handle& given,
                       const py::tuple& example_shape) {
  const std::optional<Input> input = try_input(network, 0, given, example_shape);
  if (!input) return py::none();
  const ValueId output = network.graph().outputs[0];
  const Index rows = row_count(*input);
  const Shape& shape = network.shape(output);
  auto result = has_free_length(shape)
                    ? new_output(network.element(), rows,
                                 {network.step_starts({{*input}, {}}, output)[1], shape.back()})
                    : new_output(network.element(), rows, shape);
  run(network, {&*input, 1}, rows, [&] { network.predict(*input, result.second); });
  return std::move(result.first);
}

/// `try_predict` for one network. As a method it would look the network's type up at every call,
/// which takes a twentieth of a small prediction.
py::cpp_function bind_try_predict(const py::object& self) {
  return [self, &network = self.cast<const Network&>()](const py::handle& given,
                                                        const py::tuple& example_shape) {
    return try_predict(network, given, example_shape);
  };
}

/// As `try_predict`, for a graph of fixed shapes with any inputs and outputs.
py::object try_predict_graph(const Network& network, const py::handle& given,
                             const py::dict& shapes) {
  const bool is_dict = PyDict_CheckExact(given.ptr()) != 0;
  if ((is_dict ? py::len(given) : 1) != shapes.size()) return py::none();
  std::vector<py::object> arrays;  // another thread may change the dict
  std::vector<Input> inputs;
  for (const auto& [name, shape] : shapes) {
    const py::handle array = is_dict ? py::handle(PyDict_GetItem(given.ptr(), name.ptr())) : given;
    if (!array) return py::none();
    arrays.push_back(py::reinterpret_borrow<py::object>(array));
    const std::optional<Input> input =
        try_input(network, std::ssize(inputs), array, shape.cast<py::tuple>());
    if (!input || (!inputs.empty() && row_count(*input) != row_count(inputs[0]))) return py::none();
    inputs.push_back(*input);
  }
  const Index rows = row_count(inputs.at(0));
  py::list results;
  std::vector<Output> outputs;
  for (const ValueId value : network.graph().outputs) {
    auto [array, output] = new_output(network.element(), rows, network.shape(value));
    results.append(std::move(array));
    outputs.push_back(output);
  }
  run(network, inputs, rows, [&] { network.predict(inputs, outputs); });
  return results;
}

py::list predict_with_dropout(const Network& network, const py::tuple& given, const Taps& outputs,
                              std::uint64_t seed) {
  const Dataset data{inputs_of(given), {}};
  const Results results(network, data, outputs);
  run(network, data.inputs, data.size(),
      [&] { network.predict_with_dropout(data.inputs, results.outputs, seed); });
  return results.arrays;
}

Taps input_taps(const Network& network) {
  Taps taps;
  for (ValueId input = 0; input < std::ssize(network.graph().inputs); ++input)
    taps.emplace_back(input, true);
  return taps;
}

py::list input_gradients(const Network& network, const Set& set,
                         const std::vector<ValueId>& values) {
  const Dataset& data = set.view.data;
  const Results results(network, data, input_taps(network));
  run(network, data.inputs, data.size(),
      [&] { network.input_gradients(data, values, results.outputs); });
  return results.arrays;
}

py::list jacobians(const Network& network, const py::tuple& given, ValueId value) {
  const Dataset data{inputs_of(given), {}};
  Index directions = 1;
  for (const Index extent : network.shape(value)) directions *= std::abs(extent);
  const Results results(network, data, input_taps(network), directions);
  run(network, data.inputs, data.size() * directions,
      [&] { network.jacobians(data.inputs, value, results.outputs); });
  return results.arrays;
}

/// Takes one step of each row, given as (rows, 1, ...) for an input with a free length.
py::list stream(const Network& network, const py::tuple& given, py::array& state) {
  std::vector<Input> inputs;
  for (const py::handle step : given) {
    const auto array = step.cast<py::array>();
    const bool is_free = has_free_length(network.shape(std::ssize(inputs)));
    const std::optional<Sequences> steps = is_free ? try_sequences(array) : std::nullopt;
    inputs.push_back(steps ? Input(*steps) : matrix_of(array));
  }
  const Index rows = row_count(inputs.at(0));
  py::list arrays;
  std::vector<Output> outputs;
  for (const ValueId value : network.graph().outputs) {
    const Shape& shape = network.shape(value);
    auto [array, output] =
        new_output(network.element(), rows, has_free_length(shape) ? Shape{shape.back()} : shape);
    arrays.append(std::move(array));
    outputs.push_back(output);
  }
  const auto writable = [&]<typename Real>(Real) {
    return Output(std::span(static_cast<Real*>(state.mutable_data()), span_of<Real>(state).size()));
  };
  const Output kept = network.element().bytes == 4 ? writable(0.0F) : writable(0.0);
  run(network, inputs, rows, [&] { network.stream(inputs, outputs, kept); });
  return arrays;
}

}  // namespace

void bind_prediction(py::class_<Network>& network) {
  network.def("predict", &predict)
      .def_property_readonly("try_predict", &bind_try_predict)
      .def("try_predict_graph", &try_predict_graph)
      .def("predict_with_dropout", &predict_with_dropout)
      .def("input_gradients", &input_gradients)
      .def("jacobians", &jacobians)
      .def("stream", &stream)
      .def("step_starts",
           [](const Network& self, const py::tuple& inputs, ValueId value) {
             const std::vector<std::int64_t> starts =
                 self.step_starts({inputs_of(inputs), {}}, value);
             return py::array(std::ssize(starts), starts.data());
           })
      .def("state_size", &Network::state_size);
}

}  // namespace brisknet::bindings
