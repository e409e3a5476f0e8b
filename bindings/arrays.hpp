// Views between NumPy arrays and the core's types. Nothing is converted or copied.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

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

/// An array of (rows, steps) or (rows, steps, channels), as sequences of one length.
inline std::optional<Sequences> try_sequences(const py::array& array) {
  const std::optional<Element> element = element_of(array.dtype());
  if (!element || array.ndim() < 2 || array.ndim() > 3) return {};
  const bool has_channels = array.ndim() == 3;
  return Sequences{
      .steps = {array.data(), *element, array.shape(1), has_channels ? array.shape(2) : 1,
                array.strides(1), has_channels ? array.strides(2) : element->bytes},
      .count = array.shape(0),
      .stride = array.strides(0)};
}

/// A shape as Python writes it, with None for a free length.
using PythonShape = std::vector<std::optional<Index>>;

inline std::vector<Shape> shapes_of(const std::vector<PythonShape>& given) {
  std::vector<Shape> shapes;
  for (const PythonShape& shape : given) {
    shapes.emplace_back();
    for (const std::optional<Index> extent : shape)
      shapes.back().push_back(extent.value_or(free_length));
  }
  return shapes;
}

inline Input input_of(const py::handle& input) {
  if (py::isinstance<py::array>(input)) return matrix_of(py::reinterpret_borrow<py::array>(input));
  return input.cast<const Held<Input>&>().view;
}

inline std::vector<Input> inputs_of(const py::sequence& inputs) {
  std::vector<Input> views;
  for (const py::handle input : inputs) views.push_back(input_of(input));
  return views;
}

/// An array must be contiguous and aligned, and of this very type.
template <typename Value>
std::span<const Value> span_of(const py::handle& array) {
  using Vector = py::array_t<Value, py::array::c_style>;
  if (py::isinstance<Vector>(array)) {
    const auto vector = py::reinterpret_borrow<py::array>(array);
    if (reinterpret_cast<std::uintptr_t>(vector.data()) % alignof(Value) == 0) {
      return {static_cast<const Value*>(vector.data()), static_cast<std::size_t>(vector.size())};
    }
  }
  throw py::type_error("expected a contiguous, aligned array of " +
                       std::string(py::str(py::dtype::of<Value>())));
}

/// A new array of (rows, *shape), with the view through which the core fills it.
inline std::pair<py::array, Output> new_output(Element element, Index rows, const Shape& shape) {
  std::vector<py::ssize_t> extents(shape.size() + 1, rows);
  std::ranges::copy(shape, extents.begin() + 1);
  py::array array(dtype_of(element), std::move(extents));
  const auto size = static_cast<std::size_t>(array.size());
  void* const data = array.mutable_data();
  if (element.bytes == 4) return {std::move(array), std::span(static_cast<float*>(data), size)};
  return {std::move(array), std::span(static_cast<double*>(data), size)};
}

/// An array that takes over the values.
inline py::array to_array(Values&& values, const Shape& shape) {
  auto* const owned = new Values(std::move(values));
  const py::capsule owner(owned, [](void* pointer) { delete static_cast<Values*>(pointer); });
  return std::visit([&](const auto& vector) { return py::array(shape, vector.data(), owner); },
                    *owned);
}

/// A data set, and the Python function of each loss that has one.
struct TrainingSet {
  Dataset data;
  std::vector<py::handle> functions;
};

void bind_data(py::module_& module);
void bind_descriptions(py::module_& module);
void bind_network(py::module_& module);

}  // namespace brisknet::bindings
