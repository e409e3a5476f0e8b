#include <pybind11/stl.h>

#include "arrays.hpp"

namespace brisknet::bindings {
namespace {

template <typename Integer>
Held<Input> sparse_matrix(const py::array& data, const py::array& indices, const py::array& indptr,
                          Index columns) {
  const Matrix column = matrix_of(data);
  const SparseMatrix matrix{
      SparseMatrix::Pattern<Integer>{span_of<Integer>(indptr), span_of<Integer>(indices)},
      {column.data, column.element, 1, column.rows, 0, column.row_stride},
      columns};
  matrix.validate();
  return {matrix, py::make_tuple(data, indices, indptr)};
}

Held<Input> sequences(const py::array& steps, const py::handle& starts) {
  const std::optional<Sequences> view =
      starts.is_none() ? try_sequences(steps)
                       : Sequences{matrix_of(steps), span_of<std::int64_t>(starts)};
  if (!view) throw py::type_error("expected sequences of real numbers");
  view->validate();
  return {*view, py::make_tuple(steps, starts)};
}

/// Weights of one axis belong to the rows, and any others to the terms of their losses.
Target target_of(const py::tuple& fields) {
  Target target{input_of(fields[0]), fields[1].cast<bool>()};
  const py::object weights = fields[2];
  if (weights.is_none()) return target;
  if (py::isinstance<py::array>(weights) && weights.cast<py::array>().ndim() == 1) {
    target.weights = span_of<double>(weights);
  } else {
    target.term_weights = input_of(weights);
  }
  return target;
}

Held<TrainingSet> training_set(const py::tuple& inputs, const py::tuple& targets) {
  TrainingSet set{{inputs_of(inputs), {}}, {}};
  for (const py::handle target : targets) {
    const bool is_function = !py::isinstance<py::tuple>(target);
    set.functions.push_back(is_function ? target : py::handle());
    set.data.targets.push_back(is_function ? Target{} : target_of(target.cast<py::tuple>()));
  }
  return {std::move(set), py::make_tuple(inputs, targets)};
}

}  // namespace

void bind_data(py::module_& module) {
  using namespace py::literals;

  const py::class_<Held<Input>> view(module, "View", py::module_local());
  module.def(
      "csr",
      [](const py::array& data, const py::array& indices, const py::array& indptr, Index columns) {
        return indices.itemsize() == 4
                   ? sparse_matrix<std::int32_t>(data, indices, indptr, columns)
                   : sparse_matrix<std::int64_t>(data, indices, indptr, columns);
      },
      "data"_a, "indices"_a, "indptr"_a, "columns"_a);
  module.def("sequences", &sequences, "steps"_a, "starts"_a);

  py::class_<Held<TrainingSet>>(module, "Dataset", py::module_local())
      .def(py::init(&training_set), "inputs"_a, "targets"_a);
}

}  // namespace brisknet::bindings
