// The calls that take a loss, which may be a Python function.
#include <cstring>
#include <optional>

#include "network.hpp"

namespace brisknet::bindings {
namespace {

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

void bind_training(py::class_<Network>& network) {
  network.def("evaluate", &evaluate)
      .def("train_epoch", &train_epoch)
      .def("gradients", &gradients)
      .def("trace", &trace);
}

}  // namespace brisknet::bindings
