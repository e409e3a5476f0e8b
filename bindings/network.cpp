#include <pybind11/stl.h>

#include <algorithm>
#include <array>
#include <limits>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "arrays.hpp"
#include "gil.hpp"

namespace brisknet::bindings {
namespace {

using Rows = std::optional<Vector<std::int64_t>>;

template <typename Value>
Value choose(const std::map<std::string, Value>& choices, const std::string& name) {
  const auto found = choices.find(name);
  if (found == choices.end()) throw py::value_error("unknown choice '" + name + "'");
  return found->second;
}

std::unique_ptr<Network> create(std::array<Index, 3> shape, std::vector<Layer> layers,
                                const std::string& precision, std::uint64_t seed) {
  auto network = Network::create({shape[0], shape[1], shape[2]}, std::move(layers),
                                 choose<Precision>({{"float32", Precision::float32},
                                                    {"float64", Precision::float64},
                                                    {"bfloat16", Precision::bfloat16}},
                                                   precision),
                                 seed);
  network->poll = [] {
    const WithGil gil;
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
  };
  return network;
}

py::list tensors(const py::object& self, const std::string& name) {
  const auto store = choose<Store>({{"weights", Store::weights},
                                    {"gradients", Store::gradients},
                                    {"first_moment", Store::first_moment},
                                    {"second_moment", Store::second_moment}},
                                   name);
  py::list arrays;
  for (const Tensor& tensor : self.cast<Network&>().tensors(store)) {
    arrays.append(
        py::array(dtype_of(tensor.element), tensor.shape, tensor.strides, tensor.data, self));
  }
  return arrays;
}

CustomLoss call_python(const py::object& function) {
  if (function.is_none()) return {};
  // Arrays without a base are copies, which the function is free to keep.
  return [function](const Matrix& outputs, std::span<const std::int64_t> rows, Outputs gradient) {
    const WithGil gil;
    const py::tuple result =
        function(py::array(dtype_of(outputs.element), {outputs.rows, outputs.columns},
                           {outputs.row_stride, outputs.column_stride}, outputs.data),
                 py::array(std::ssize(rows), rows.data()));
    std::visit(
        [&]<typename Real>(std::span<Real> to) {
          const auto given = result[1].cast<Vector<Real>>();
          if (given.size() != std::ssize(to)) {
            throw py::value_error("the loss's gradient must have the shape of the outputs");
          }
          std::ranges::copy(span_of(given), to.begin());
        },
        gradient);
    return result[0].cast<double>();
  };
}

Dataset select(const Held<Dataset>& data, const Rows& rows) {
  Dataset selected = data.view;
  if (rows) selected.rows = span_of(*rows);
  return selected;
}

/// Handing over the GIL costs more than a small network's prediction.
template <typename Function>
void run(const Network& network, Index rows, Function function) {
  if (static_cast<double>(rows) * static_cast<double>(network.work_per_row() + 256) < 2e5) {
    return function();
  }
  without_gil(function);
}

py::array new_outputs(const Network& network, Index rows, Tap tap) {
  // Straight to NumPy, since py::array's constructors allocate three vectors on the way.
  const auto& numpy = py::detail::npy_api::get();
  const std::array<Py_intptr_t, 2> shape{rows, network.output_size(tap)};
  PyObject* const array =
      numpy.PyArray_NewFromDescr_(numpy.PyArray_Type_, dtype_of(network.element()).release().ptr(),
                                  2, shape.data(), nullptr, nullptr, 0, nullptr);
  if (array == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::array>(array);
}

py::array predict(const Network& network, const Inputs& inputs, Tap tap) {
  const Index rows = row_count(inputs);
  py::array result = new_outputs(network, rows, tap);
  const Outputs outputs = outputs_of(result);
  run(network, rows, [&] { network.predict(inputs, outputs, tap); });
  return result;
}

py::object try_predict(const Network& network, py::handle inputs, const py::tuple& example_shape) {
  if (Py_TYPE(inputs.ptr()) != py::detail::npy_api::get().PyArray_Type_) return py::none();
  const auto array = py::reinterpret_borrow<py::array>(inputs);
  if (array.ndim() != std::ssize(example_shape) + 1 || array.shape(0) == 0) return py::none();
  for (py::ssize_t axis = 1; axis < array.ndim(); ++axis) {
    if (array.shape(axis) != PyLong_AsSsize_t(PyTuple_GET_ITEM(example_shape.ptr(), axis - 1))) {
      return py::none();
    }
  }
  const std::optional<Matrix> matrix = try_matrix(array);
  return matrix ? py::object(predict(network, *matrix, {})) : py::none();
}

py::tuple train_epoch(Network& network, const Held<Dataset>& data, Index batch_size,
                      const py::object& rates, bool shuffle, const Rows& rows, double seconds) {
  Epoch epoch{.batch_size = batch_size, .shuffle = shuffle, .seconds = seconds};
  std::optional<Vector<double>> per_step;
  if (py::isinstance<py::array>(rates)) {
    epoch.rates = span_of(per_step.emplace(rates));
  } else {
    epoch.rate = rates.cast<double>();
  }
  const Dataset selected = select(data, rows);
  Cost cost;
  without_gil([&] { cost = network.train_epoch(selected, epoch); });
  return py::make_tuple(cost.loss, cost.penalty, cost.rows);
}

py::tuple trace(Network& network, const Held<Dataset>& data, bool training) {
  Trace result;
  without_gil([&] { result = network.trace(data.view, training); });
  const auto to_array = [rows = result.cost.rows](const Trace::Values& values) {
    return std::visit(
        [rows](const auto& flat) {
          return py::array({rows, std::ssize(flat) / rows}, flat.data());
        },
        values);
  };
  const auto to_list = [&](const std::vector<Trace::Values>& layers) {
    py::list arrays;
    for (const Trace::Values& values : layers) arrays.append(to_array(values));
    return arrays;
  };
  return py::make_tuple(result.cost.loss, result.cost.penalty, to_list(result.z), to_list(result.a),
                        to_list(result.delta), to_array(result.input_gradient));
}

}  // namespace

void bind_network(py::module_& module) {
  using namespace py::literals;

  py::class_<Network> network(module, "Network", py::module_local());
  for (const auto& [name, counter] : {std::pair{"steps", &Counters::steps},
                                      {"epochs", &Counters::epochs},
                                      {"optimizer_steps", &Counters::optimizer_steps}}) {
    network.def_property(
        name, [member = counter](const Network& self) { return self.counters.*member; },
        [member = counter](Network& self, std::uint64_t value) { self.counters.*member = value; });
  }
  network.def(py::init(&create), "input_shape"_a, "layers"_a, "precision"_a, "seed"_a)
      .def_property(
          "max_threads", [](const Network& self) { return self.max_threads.load(); },
          [](Network& self, int count) { self.max_threads = count; })
      .def("tensors", &tensors, "store"_a)
      .def("weights_changed", &Network::weights_changed)
      .def(
          "set_objective",
          [](Network& self, std::string loss, std::vector<double> parameters, double l2,
             double scale, bool per_weight, const py::object& custom) {
            self.set_objective({std::move(loss), std::move(parameters), l2, scale, per_weight,
                                call_python(custom)});
          },
          "loss"_a, "parameters"_a = py::tuple(), "l2"_a = 0.0, "scale"_a = 1.0,
          "per_weight"_a = false, "custom"_a = py::none())
      .def(
          "set_optimizer",
          [](Network& self, std::string rule, double momentum, double decay, double epsilon,
             bool nesterov, double weight_decay, bool decay_biases, double clip_norm,
             double clip_value, bool rate_in_momentum, bool uncorrected_epsilon) {
            self.set_optimizer({std::move(rule), momentum, decay, epsilon, nesterov, weight_decay,
                                decay_biases, clip_norm, clip_value, rate_in_momentum,
                                uncorrected_epsilon});
          },
          "rule"_a, "momentum"_a = 0.0, "decay"_a = 0.999, "epsilon"_a = 1e-8, "nesterov"_a = false,
          "weight_decay"_a = 0.0, "decay_biases"_a = true, "clip_norm"_a = 0.0,
          "clip_value"_a = 0.0, "rate_in_momentum"_a = false, "uncorrected_epsilon"_a = false)
      .def("reset_optimizer", &Network::reset_optimizer)
      .def(
          "check_finite",
          [](const Network& self, const py::handle& values) {
            const Inputs inputs = inputs_of(values);
            without_gil([&] { self.check_finite(inputs); });
          },
          "values"_a)
      .def("train_epoch", &train_epoch, "data"_a, "batch_size"_a, "rates"_a, "shuffle"_a = true,
           "rows"_a = py::none(), "seconds"_a = std::numeric_limits<double>::infinity())
      .def(
          "compute_gradients",
          [](Network& self, const Held<Dataset>& data, const Rows& rows, bool training) {
            const Dataset selected = select(data, rows);
            Cost cost;
            without_gil([&] { cost = self.compute_gradients(selected, training); });
            return py::make_tuple(cost.loss, cost.penalty);
          },
          "data"_a, "rows"_a = py::none(), "training"_a = true)
      .def("trace", &trace, "data"_a, "training"_a = true)
      .def(
          "evaluate",
          [](const Network& self, const Held<Dataset>& data, const Rows& rows) {
            const Dataset selected = select(data, rows);
            py::array result = new_outputs(self, selected.size(), {});
            const Outputs outputs = outputs_of(result);
            double loss = 0;
            run(self, selected.size(), [&] { loss = self.evaluate(selected, outputs); });
            return py::make_tuple(loss, result);
          },
          "data"_a, "rows"_a = py::none())
      .def("penalty", &Network::penalty)
      .def(
          "predict",
          [](const Network& self, const py::handle& inputs, Index layer, bool activated) {
            return predict(self, inputs_of(inputs), {layer, activated});
          },
          "inputs"_a, "layer"_a = -1, "activated"_a = true)
      .def("try_predict", &try_predict);
}

}  // namespace brisknet::bindings
