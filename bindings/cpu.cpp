// The module that says which build of the core this CPU can run. It is compiled for the baseline.
#include <Python.h>

#include "platform/instruction_sets.hpp"

namespace {

PyObject* supported_isas(PyObject* /*module*/, PyObject* /*unused*/) {
  PyObject* names = PyList_New(0);
  for (const char* const isa : brisknet::supported_isas()) {
    PyObject* const name = names == nullptr ? nullptr : PyUnicode_FromString(isa);
    if (name == nullptr || PyList_Append(names, name) != 0) Py_CLEAR(names);
    Py_XDECREF(name);
  }
  return names;
}

PyMethodDef methods[] = {
    {"supported_isas", supported_isas, METH_NOARGS,
     "The instruction sets that run here, best first."},
    {},
};

PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, "_cpu", nullptr, 0, methods, nullptr, nullptr, nullptr, nullptr};

}  // namespace

PyMODINIT_FUNC PyInit__cpu() { return PyModuleDef_Init(&definition); }
