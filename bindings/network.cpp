#include <pybind11/stl.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "arrays.hpp"
#include "gil.hpp"

namespace brisknet::bindings {
namespace {

using Set = Held<TrainingSet>;
using Taps = std::vector<std::pair<ValueId, bool>>;
using CounterFields = std::array<std::uint64_t, 4>;

template <typename Value>
Value choose(const std::map<std::string, Value>& choices, const std::string& name) {
  const auto found = choices.find(name);
  if (found == choices.end()) throw py::value_error("unknown choice '" + name + "'");
  return found->second;
}

std::unique_ptr<Network> create(const std::vector<PythonShape>& inputs, std::vector<Layer> layers,
                                const std::vector<std::pair<Index, std::vector<ValueId>>>& calls,
                                std::vector<ValueId> outputs, const std::string& precision,
                                std::uint64_t seed) {
  Graph graph{shapes_of(inputs), std::move(layers), {}, std::move(outputs)};
  for (const auto& [layer, values] : calls) graph.call(layer, values);
  const auto chosen = choose<Precision>({{"float32", Precision::float32},
                                         {"float64", Precision::float64},
                                         {"bfloat16", Precision::bfloat16}},
                                        precision);
  auto network = Network::create(std::move(graph), chosen, seed);
  network->poll = [] {
    const WithGil gil;
    check_signals();
  };
  return network;
}

// Weights

py::list to_arrays(const Network& network, std::vector<Values>& arrays) {
  py::list list;
  for (std::size_t i = 0; i < arrays.size(); ++i)
    list.append(to_array(std::move(arrays[i]), network.parameters()[i].shape));
  return list;
}

std::vector<ValuesView> views_of(const py::tuple& arrays) {
  std::vector<ValuesView> views;
  for (const py::handle array : arrays) {
    if (array.is_none()) {
      views.emplace_back();
    } else if (py::isinstance<py::array_t<float>>(array)) {
      views.emplace_back(span_of<float>(array));
    } else {
      views.emplace_back(span_of<double>(array));
    }
  }
  return views;
}

CounterFields fields_of(const Counters& counters) {
  return {counters.steps, counters.epochs, counters.optimizer_steps, counters.epoch_steps};
}

py::tuple state(const Network& network, bool with_moments) {
  State copy;
  without_gil([&] { copy = network.state(with_moments); });
  return py::make_tuple(to_arrays(network, copy.weights), to_arrays(network, copy.first_moments),
                        to_arrays(network, copy.second_moments), fields_of(copy.counters),
                        to_arrays(network, copy.unaveraged));
}

void set_state(Network& network, const py::tuple& weights, const py::tuple& first_moments,
               const py::tuple& second_moments, const CounterFields& counters,
               const py::tuple& unaveraged) {
  const StateView view{views_of(weights),
                       views_of(first_moments),
                       views_of(second_moments),
                       {counters[0], counters[1], counters[2], counters[3]},
                       views_of(unaveraged)};
  without_gil([&] { network.set_state(view); });
}

py::object reserve(Network& network, const py::handle& function) {
  py::object result;
  network.reserve([&] { result = call_python(function, py::tuple()); },
                  [] {
                    without_gil([] { std::this_thread::sleep_for(std::chrono::milliseconds(1)); });
                    check_signals();
                  });
  return result;
}

// Prediction

/// Handing over the GIL costs more than a small network's prediction.
template <typename Function>
void run(const Network& network, std::span<const Input> inputs, Index rows, Function function) {
  constexpr double brief_work = 2e5;
  const auto is_long = [](const Input& input) {
    const auto* const sequences = std::get_if<Sequences>(&input);
    return sequences != nullptr && sequences->steps.rows > 256;
  };
  if (static_cast<double>(rows) * static_cast<double>(network.work_per_row()) < brief_work &&
      std::ranges::none_of(inputs, is_long))
    return function();
  without_gil(function);
}

/// The shape of a value for all the data. With a free length, that is (all the steps, channels).
struct Extent {
  Extent(const Network& network, const Dataset& data, ValueId value)
      : rows(data.size()), shape(network.shape(value)) {
    if (!has_free_length(shape)) return;
    starts = network.step_starts(data, value);
    rows = starts.back();
    shape.erase(shape.begin());
  }

  /// The array itself, or with a free length (the array, where each row's steps start).
  [[nodiscard]] py::object describe(const py::object& array) const {
    if (starts.empty()) return array;
    return py::make_tuple(array, py::array(std::ssize(starts), starts.data()));
  }

  Index rows;
  Shape shape;
  std::vector<std::int64_t> starts;
};

/// New arrays for some values of a network.
struct Results {
  Results(const Network& network, const Dataset& data, const Taps& wanted, Index copies = 1) {
    for (const auto& [value, activated] : wanted) {
      const Extent extent(network, data, value);
      auto [array, output] = new_output(network.element(), extent.rows * copies, extent.shape);
      arrays.append(extent.describe(array));
      outputs.push_back(output);
      taps.push_back({value, activated});
    }
  }

  py::list arrays;
  std::vector<Output> outputs;
  std::vector<Tap> taps;
};

py::list predict(const Network& network, const py::tuple& given, const Taps& taps) {
  const Dataset data{inputs_of(given), {}};
  const Results results(network, data, taps);
  run(network, data.inputs, data.size(),
      [&] { network.predict(data.inputs, results.outputs, results.taps); });
  return results.arrays;
}

py::object try_predict(const Network& network, const py::handle& given,
                       const py::tuple& example_shape) {
  static const py::handle ndarray = py::type::handle_of(py::array());
  if (!py::type::handle_of(given).is(ndarray)) return py::none();
  const auto array = py::reinterpret_borrow<py::array>(given);
  if (array.ndim() != std::ssize(example_shape) + 1 || array.shape(0) == 0) return py::none();
  const bool is_free = has_free_length(network.shape(0));
  for (py::ssize_t axis = is_free ? 2 : 1; axis < array.ndim(); ++axis) {
    if (array.shape(axis) != PyLong_AsSsize_t(PyTuple_GET_ITEM(example_shape.ptr(), axis - 1)))
      return py::none();
  }
  using MaybeInput = std::optional<Input>;
  const MaybeInput input =
      is_free ? MaybeInput(try_sequences(array)) : MaybeInput(try_matrix(array));
  if (!input) return py::none();
  const ValueId output = network.graph().outputs[0];
  const Index rows = array.shape(0);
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

// Training

/// The function gets copies, which it is free to keep. They are made here, since NumPy's own copy
/// may let go of the GIL.
CustomLoss python_loss(py::handle function) {
  return [function](const Matrix& outputs, std::span<const std::int64_t> rows, Output gradient) {
    const WithGil gil;
    py::array values = new_output(outputs.element, outputs.rows, {outputs.columns}).first;
    for (Index row = 0; row < outputs.rows; ++row) {
      std::memcpy(values.mutable_data(row),
                  static_cast<const std::byte*>(outputs.data) + row * outputs.row_stride,
                  outputs.columns * outputs.element.bytes);
    }
    py::array_t<std::int64_t> selection(std::ssize(rows));
    std::ranges::copy(rows, selection.mutable_data());
    const py::tuple result = call_python(function, py::make_tuple(values, selection));
    std::visit(
        [&]<typename Real>(std::span<Real> to) {
          const std::span<const Real> given = span_of<Real>(result[1]);
          if (given.size() != to.size())
            throw py::value_error("the loss's gradient must have the shape of the outputs");
          std::ranges::copy(given, to.begin());
        },
        gradient);
    return result[0].cast<double>();
  };
}

/// The arguments of one call. A Python loss is only borrowed, so the network never keeps it alive.
class Problem {
 public:
  Problem(const Set& set, const Objective& objective, const py::handle& rows)
      : data_(&set.view.data), objective_(&objective) {
    if (!rows.is_none()) {
      data_ = &selected_.emplace(set.view.data);
      selected_->rows = span_of<std::int64_t>(rows);
    }
    const std::vector<py::handle>& functions = set.view.functions;
    for (std::size_t i = 0; i < std::min(functions.size(), objective.losses.size()); ++i) {
      if (!functions[i]) continue;
      if (!completed_) objective_ = &completed_.emplace(objective);
      completed_->losses[i].custom = python_loss(functions[i]);
    }
  }

  [[nodiscard]] const Dataset& data() const { return *data_; }
  [[nodiscard]] const Objective& objective() const { return *objective_; }

 private:
  const Dataset* data_;
  const Objective* objective_;
  std::optional<Dataset> selected_;
  std::optional<Objective> completed_;
};

py::tuple evaluate(const Network& network, const Set& set, const Objective& objective,
                   const py::handle& rows, const Taps& taps) {
  const Problem problem(set, objective, rows);
  const Results results(network, problem.data(), taps);
  std::vector<double> costs;
  run(network, problem.data().inputs, problem.data().size(), [&] {
    costs = network.evaluate(problem.data(), problem.objective(), results.outputs, results.taps);
  });
  return py::make_tuple(costs, results.arrays);
}

py::tuple train_epoch(Network& network, const Set& set, const Objective& objective,
                      const Optimizer& optimizer, Index batch_size, const py::handle& rates,
                      bool shuffle, const py::handle& rows, double seconds, bool resume) {
  Epoch epoch{.batch_size = batch_size, .shuffle = shuffle, .seconds = seconds, .resume = resume};
  if (py::isinstance<py::array>(rates)) {
    epoch.rates = span_of<double>(rates);
  } else {
    epoch.rate = rates.cast<double>();
  }
  const Problem problem(set, objective, rows);
  Cost cost;
  without_gil(
      [&] { cost = network.train_epoch(problem.data(), problem.objective(), optimizer, epoch); });
  return py::make_tuple(cost.loss, cost.penalty, cost.rows);
}

py::tuple gradients(Network& network, const Set& set, const Objective& objective,
                    const py::handle& rows, bool training) {
  const Problem problem(set, objective, rows);
  Gradients result;
  without_gil([&] { result = network.gradients(problem.data(), problem.objective(), training); });
  return py::make_tuple(result.cost.loss + result.cost.penalty,
                        to_arrays(network, result.parameters));
}

py::tuple trace(Network& network, const Set& set, const Objective& objective, bool training) {
  const Problem problem(set, objective, py::none());
  Trace result;
  without_gil([&] { result = network.trace(problem.data(), problem.objective(), training); });
  const auto to_list = [&](std::vector<Values>& arrays, ValueId value) {
    py::list list;
    for (Values& values : arrays) {
      Extent extent(network, problem.data(), value++);
      extent.shape.insert(extent.shape.begin(), extent.rows);
      list.append(extent.describe(to_array(std::move(values), extent.shape)));
    }
    return list;
  };
  const ValueId first_call = std::ssize(result.inputs);
  return py::make_tuple(result.cost.loss + result.cost.penalty,
                        to_arrays(network, result.parameters), to_list(result.z, first_call),
                        to_list(result.a, first_call), to_list(result.delta, first_call),
                        to_list(result.inputs, 0));
}

}  // namespace

void bind_network(py::module_& module) {
  using namespace py::literals;

  py::class_<Network>(module, "Network", py::module_local())
      .def(py::init(&create), "inputs"_a, "layers"_a, "calls"_a, "outputs"_a, "precision"_a,
           "seed"_a)
      .def_property(
          "max_threads", [](const Network& self) { return self.max_threads.load(); },
          [](Network& self, int count) { self.max_threads = count; })
      .def("force_division",
           [](Network& self, const std::string& name) {
             self.division = choose<Division>({{"automatic", Division::automatic},
                                               {"rows", Division::rows},
                                               {"columns", Division::columns}},
                                              name);
           })
      .def_property_readonly("parts_used",
                             [](const Network& self) { return self.parts_used.load(); })
      .def("counters", [](const Network& self) { return fields_of(self.counters()); })
      .def("state", &state, "with_moments"_a)
      .def("parameter",
           [](const Network& self, Index index) {
             Values values = self.parameter(index);
             return to_array(std::move(values), self.parameters()[index].shape);
           })
      .def("set_state", &set_state)
      .def("set_weights",
           [](Network& self, const py::tuple& arrays) {
             const std::vector<ValuesView> views = views_of(arrays);
             without_gil([&] { self.set_weights(views); });
           })
      .def("reserve", &reserve)
      .def("check_finite",
           [](const Network& self, const py::handle& values) {
             const Input input = input_of(values);
             without_gil([&] { self.check_finite(input); });
           })
      .def("predict", &predict)
      .def_property_readonly("try_predict", &bind_try_predict)
      .def("predict_with_dropout", &predict_with_dropout)
      .def("input_gradients", &input_gradients)
      .def("jacobians", &jacobians)
      .def("blend_weights",
           [](Network& self, const Network& other, double share) {
             without_gil([&] { self.blend_weights(other, share); });
           })
      .def("stream", &stream)
      .def("step_starts",
           [](const Network& self, const py::tuple& inputs, ValueId value) {
             const std::vector<std::int64_t> starts =
                 self.step_starts({inputs_of(inputs), {}}, value);
             return py::array(std::ssize(starts), starts.data());
           })
      .def("state_size", &Network::state_size)
      .def("evaluate", &evaluate)
      .def("train_epoch", &train_epoch)
      .def("gradients", &gradients)
      .def("trace", &trace);
}

}  // namespace brisknet::bindings
