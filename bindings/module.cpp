// The extension module, built once per instruction set. python/brisknet/_core.pyi documents it.
#include <pybind11/stl.h>

#include "arrays.hpp"
#include "platform/compiler.hpp"

namespace py = pybind11;

// threadpoolctl finds the thread team by these two symbols.
extern "C" {
BRISKNET_EXPORT int brisknet_get_num_threads() { return brisknet::get_num_threads(); }
BRISKNET_EXPORT void brisknet_set_num_threads(int count) {
  brisknet::set_num_threads(count < 0 ? 0 : count);
}
}

PYBIND11_MODULE(BRISKNET_MODULE, module) {
  const brisknet::BuildInfo build = brisknet::build_info();
  module.attr("isa") = build.isa;
  module.attr("lanes") = build.lanes;
  module.attr("bfloat16") = build.bfloat16;
  module.attr("compiler") = build.compiler;
  module.attr("eigen") = build.eigen;
  module.attr("operations") = brisknet::operation_names();
  module.attr("activations") = brisknet::activation_names();
  module.attr("losses") = brisknet::loss_names();
  module.attr("optimizers") = brisknet::optimizer_names();
  module.attr("initializers") = brisknet::initializer_names();
  module.def("set_num_threads", &brisknet::set_num_threads, py::arg("count"));
  module.def("get_num_threads", &brisknet::get_num_threads);

  py::register_local_exception<brisknet::Divergence>(module, "DivergenceError",
                                                     PyExc_ArithmeticError);
  py::register_local_exception<brisknet::BadToken>(module, "TokenError", PyExc_ValueError);
  py::register_local_exception<brisknet::Busy>(module, "BusyError", PyExc_RuntimeError);
  py::register_local_exception<brisknet::ShapeError>(module, "ShapeError", PyExc_ValueError);
  static const py::handle non_finite =
      py::exception<brisknet::NonFiniteInput>(module, "NonFiniteError", PyExc_ValueError).release();
  // NOLINTNEXTLINE(performance-unnecessary-value-param): pybind11 fixes the signature
  py::register_local_exception_translator([](std::exception_ptr thrown) {
    try {
      if (thrown) std::rethrow_exception(thrown);
    } catch (const brisknet::NonFiniteInput& error) {
      PyErr_SetObject(non_finite.ptr(), py::make_tuple(error.input, error.row, error.column).ptr());
    }
  });

  brisknet::bindings::bind_data(module);
  brisknet::bindings::bind_descriptions(module);
  brisknet::bindings::bind_network(module);
}
