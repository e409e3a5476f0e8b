// Views between NumPy arrays and the core's types. Nothing is converted or copied.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <optional>
#include <span>

#include "brisknet/brisknet.hpp"

namespace brisknet::bindings {

namespace py = pybind11;

/// A C++ view, with the Python objects that keep its memory alive.
template <typename View>
struct Held {
  View view;
  py::object owners;
};

/// Empty unless the core can read such values in place.
inline std::optional<Element> element_of(const py::dtype& type) {
  if (type.itemsize() > 8) return {};
  const bool swapped = type.byteorder() == '>';  // every supported CPU is little-endian
  switch (type.kind()) {
    case 'f':
      return Element{Element::Kind::floating, type.itemsize(), swapped};
    case 'i':
      return Element{Element::Kind::signed_integer, type.itemsize(), swapped};
    case 'u':
      return Element{Element::Kind::unsigned_integer, type.itemsize(), swapped};
    case 'b':
      return Element{Element::Kind::boolean, 1};
    default:
      return {};
  }
}

inline py::dtype dtype_of(Element floating) {
  return floating.bytes == 4 ? py::dtype::of<float>() : py::dtype::of<double>();
}

/// A 1-D array is one column. An example may have up to three axes, with any strides.
inline std::optional<Matrix> try_matrix(const py::array& array) {
  const std::optional<Element> element = element_of(array.dtype());
  if (!element || array.ndim() == 0) return {};
  const py::ssize_t* const shape = array.shape();
  const py::ssize_t* const strides = array.strides();
  Matrix matrix{array.data(), *element, shape[0], 1, strides[0], element->bytes};
  std::size_t jumps = 0;
  Index adjoining = 0;  // the stride at which an axis would carry on from the one within it
  for (py::ssize_t axis = array.ndim() - 1; axis > 0; --axis) {
    if (shape[axis] == 1) continue;
    if (matrix.columns == 1) {
      matrix.column_stride = strides[axis];
    } else if (strides[axis] != adjoining) {
      if (jumps == matrix.jumps.size()) return {};
      matrix.jumps[jumps++] = {matrix.columns, strides[axis] - adjoining};
    }
    adjoining = strides[axis] * shape[axis];
    matrix.columns *= shape[axis];
  }
  return matrix;
}

inline Matrix matrix_of(const py::array& array) {
  const std::optional<Matrix> matrix = try_matrix(array);
  if (!matrix) throw py::type_error("expected rows of real numbers");
  return *matrix;
}

inline Inputs inputs_of(const py::handle& inputs) {
  if (py::isinstance<py::array>(inputs))
    return matrix_of(py::reinterpret_borrow<py::array>(inputs));
  return inputs.cast<const Held<SparseMatrix>&>().view;
}

/// A contiguous, aligned array; anything else is converted.
template <typename Value>
using Vector = py::array_t<Value, py::array::c_style | py::array::forcecast |
                                      py::detail::npy_api::NPY_ARRAY_ALIGNED_>;

template <typename Value>
std::span<const Value> span_of(const Vector<Value>& vector) {
  return {vector.data(), static_cast<std::size_t>(vector.size())};
}

inline Outputs outputs_of(py::array& array) {
  const auto size = static_cast<std::size_t>(array.size());
  if (array.itemsize() == 4) return std::span(static_cast<float*>(array.mutable_data()), size);
  return std::span(static_cast<double*>(array.mutable_data()), size);
}

void bind_data(py::module_& module);
void bind_layers(py::module_& module);
void bind_network(py::module_& module);

}  // namespace brisknet::bindings
