#include <pybind11/stl.h>

#include <array>
#include <string>
#include <utility>
#include <vector>

#include "arrays.hpp"

namespace brisknet::bindings {
namespace {

/// Boxed, or pybind11 would unpack the variant.
struct BoxedOperation {
  Operation operation;
};

using Pair = std::array<Index, 2>;
using Sides = std::array<Index, 4>;

Window window_of(Pair size, Pair stride, Sides padding) {
  return {
      {size[0], size[1]}, {stride[0], stride[1]}, {padding[0], padding[1], padding[2], padding[3]}};
}

template <typename Kind, typename... Fields>
BoxedOperation from_fields(Fields... fields) {
  return {Kind{std::move(fields)...}};
}

template <typename Pool>
BoxedOperation pool(Pair size, Pair stride, Sides padding) {
  return {Pool{window_of(size, stride, padding)}};
}

}  // namespace

void bind_layers(py::module_& module) {
  using namespace py::literals;

  py::class_<BoxedOperation>(module, "Operation", py::module_local())
      .def_static("dense", &from_fields<Dense, Index>)
      .def_static("convolution",
                  [](Index filters, Pair size, Pair stride, Sides padding) {
                    return from_fields<Convolution>(filters, window_of(size, stride, padding));
                  })
      .def_static("max_pool", &pool<MaxPool>)
      .def_static("average_pool", &pool<AveragePool>)
      .def_static("flatten", &from_fields<Flatten>)
      .def_static("rescale", &from_fields<Rescale, double, double>)
      .def_static("standardize", &from_fields<Standardize>)
      .def_static("batch_norm", &from_fields<BatchNorm, double, double>)
      .def_static("layer_norm", &from_fields<LayerNorm, double>)
      .def_static("dropout", &from_fields<Dropout, double>)
      .def_static("random_flip", &from_fields<RandomFlip, bool, bool>)
      .def_static(
          "random_shift",
          [](Index height, Index width) { return from_fields<RandomShift>(Extent{height, width}); })
      .def_static("category_embedding", &from_fields<CategoryEmbedding, std::vector<Index>, Index>)
      .def_static(
          "piecewise_embedding",
          [](Index start, Index columns, Index terms, Index size) {
            return from_fields<PiecewiseEmbedding>(NumberEmbedding{start, columns, terms, size});
          })
      .def_static("periodic_embedding",
                  [](Index start, Index columns, Index terms, Index size, double scale) {
                    return from_fields<PeriodicEmbedding>(
                        NumberEmbedding{start, columns, terms, size}, scale);
                  })
      .def_static("scale", &from_fields<Scale>)
      .def_static("blend", &from_fields<Blend, std::string>)
      .def_static("identity", &from_fields<Identity>);

  py::class_<Layer>(module, "Layer", py::module_local())
      .def(py::init([](const BoxedOperation& boxed, std::string activation, double slope,
                       std::string initializer, bool trainable, double rate_factor,
                       double bias_rate_factor, double decay_factor) {
             return Layer{boxed.operation,
                          std::move(activation),
                          slope,
                          std::move(initializer),
                          trainable,
                          rate_factor,
                          bias_rate_factor,
                          decay_factor};
           }),
           "operation"_a, "activation"_a = "linear", "slope"_a = 0.01, "initializer"_a = "auto",
           "trainable"_a = true, "rate_factor"_a = 1.0, "bias_rate_factor"_a = 1.0,
           "decay_factor"_a = 1.0);
}

}  // namespace brisknet::bindings
