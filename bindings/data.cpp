#include <pybind11/stl.h>

#include "arrays.hpp"

namespace brisknet::bindings {
namespace {

template <typename Integer>
Held<SparseMatrix> sparse_matrix(const py::array& data, const Vector<Integer>& indices,
                                 const Vector<Integer>& indptr, Index columns) {
  const Matrix column = matrix_of(data);
  const SparseMatrix matrix{SparseMatrix::Pattern<Integer>{span_of(indptr), span_of(indices)},
                            {column.data, column.element, 1, column.rows, 0, column.row_stride},
                            columns};
  matrix.validate();
  return {matrix, py::make_tuple(data, indices, indptr)};
}

}  // namespace

void bind_data(py::module_& module) {
  using namespace py::literals;

  py::class_<Held<SparseMatrix>>(module, "Csr", py::module_local())
      .def(py::init([](const py::array& data, const py::array& indices, const py::array& indptr,
                       Index columns) {
             return indices.itemsize() == 4 && indptr.itemsize() == 4
                        ? sparse_matrix<std::int32_t>(data, indices, indptr, columns)
                        : sparse_matrix<std::int64_t>(data, indices, indptr, columns);
           }),
           "data"_a, "indices"_a, "indptr"_a, "columns"_a);

  py::class_<Held<Dataset>>(module, "Dataset", py::module_local())
      .def(py::init([](const py::object& inputs, const py::array& targets,
                       const std::optional<Vector<double>>& weights) {
             Dataset data{inputs_of(inputs), matrix_of(targets), targets.ndim() == 1};
             if (weights) data.weights = span_of(*weights);
             return Held<Dataset>{data, py::make_tuple(inputs, targets, weights)};
           }),
           "inputs"_a, "targets"_a, "weights"_a = py::none());
}

}  // namespace brisknet::bindings
