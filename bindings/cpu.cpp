// The module that says which build of the core this CPU can run. It is compiled for the baseline.
#include <Python.h>

namespace {

PyObject* supported_isas(PyObject* /*module*/, PyObject* /*unused*/) {
#if defined(__x86_64__)
  // These also check that the operating system saves the wide registers.
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  const bool avx512 = avx2 && __builtin_cpu_supports("avx512f") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw") &&
                      __builtin_cpu_supports("avx512vl");
  if (avx512) return Py_BuildValue("[sss]", "avx512", "avx2", "baseline");
  if (avx2) return Py_BuildValue("[ss]", "avx2", "baseline");
  return Py_BuildValue("[s]", "baseline");
#else
  return Py_BuildValue("[s]", "neon");
#endif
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
