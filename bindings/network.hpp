// What the bindings of Network's methods share.
#pragma once

#include <pybind11/stl.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "arrays.hpp"
#include "gil.hpp"

namespace brisknet::bindings {

using Set = Held<TrainingSet>;
using Taps = std::vector<std::pair<ValueId, bool>>;

void bind_prediction(py::class_<Network>& network);
void bind_training(py::class_<Network>& network);

/// An array for each of a network's parameters.
inline py::list to_arrays(const Network& network, std::vector<Values>& arrays) {
  py::list list;
  for (std::size_t i = 0; i < arrays.size(); ++i)
    list.append(to_array(std::move(arrays[i]), network.parameters()[i].shape));
  return list;
}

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

}  // namespace brisknet::bindings
