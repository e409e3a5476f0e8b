// The class Network: how it is made, and its weights.
#include "network.hpp"

#include <array>
#include <map>
#include <string>

namespace brisknet::bindings {
namespace {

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

}  // namespace

void bind_network(py::module_& module) {
  using namespace py::literals;

  py::class_<Network> network(module, "Network", py::module_local());
  network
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
      .def("blend_weights", [](Network& self, const Network& other, double share) {
        without_gil([&] { self.blend_weights(other, share); });
      });
  bind_prediction(network);
  bind_training(network);
}

}  // namespace brisknet::bindings
