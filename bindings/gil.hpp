// Leaving and re-entering the interpreter.
//
// Before Python 3.14, a daemon thread that asks for the GIL during shutdown is unwound by force,
// which aborts the process if it passes a destructor or a catch-all. So such a thread is parked.
// Any Python code may ask for the GIL, so every call into Python needs the same care.
#pragma once

#include <pybind11/pybind11.h>

#include <chrono>
#include <exception>
#include <thread>

namespace brisknet::bindings {

/// `enter` must call Python's C API directly, so that it has nothing to unwind.
template <typename Enter>
void enter_or_park(Enter enter) {
  struct Parking {
    bool unwinding = true;
    ~Parking() {
      while (unwinding) std::this_thread::sleep_for(std::chrono::hours(1));
    }
  } parking;
  enter();
  parking.unwinding = false;
}

inline pybind11::object call_python(const pybind11::handle& function,
                                    const pybind11::tuple& arguments) {
  PyObject* result = nullptr;
  enter_or_park([&] { result = PyObject_Call(function.ptr(), arguments.ptr(), nullptr); });
  if (result == nullptr) throw pybind11::error_already_set();
  return pybind11::reinterpret_steal<pybind11::object>(result);
}

/// Runs the handlers of the signals that have come, and throws what they raise.
inline void check_signals() {
  if (PyErr_CheckSignals() != 0) throw pybind11::error_already_set();
}

template <typename Function>
void without_gil(Function function) {
  std::exception_ptr error;
  PyThreadState* const state = PyEval_SaveThread();
  try {
    function();
  } catch (...) {
    error = std::current_exception();
  }
  enter_or_park([state] { PyEval_RestoreThread(state); });
  if (error) std::rethrow_exception(error);
}

class WithGil {
 public:
  WithGil() {
    enter_or_park([this] { state_ = PyGILState_Ensure(); });
  }
  ~WithGil() { PyGILState_Release(state_); }
  WithGil(const WithGil&) = delete;
  WithGil& operator=(const WithGil&) = delete;

 private:
  PyGILState_STATE state_{};
};

}  // namespace brisknet::bindings
