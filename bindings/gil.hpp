// Leaving and re-entering the interpreter.
//
// Before Python 3.14, a daemon thread that asks for the GIL during shutdown is unwound by force,
// which aborts the process if it passes a destructor or a catch-all. So such a thread is parked.
#pragma once

#include <Python.h>
#include <unistd.h>

#include <exception>

namespace brisknet::bindings {

template <typename Acquire>
void acquire_or_park(Acquire acquire) {
  struct Parking {
    bool unwinding = true;
    ~Parking() {
      while (unwinding) pause();
    }
  } parking;
  acquire();
  parking.unwinding = false;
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
  acquire_or_park([state] { PyEval_RestoreThread(state); });
  if (error) std::rethrow_exception(error);
}

class WithGil {
 public:
  WithGil() {
    acquire_or_park([this] { state_ = PyGILState_Ensure(); });
  }
  ~WithGil() { PyGILState_Release(state_); }
  WithGil(const WithGil&) = delete;
  WithGil& operator=(const WithGil&) = delete;

 private:
  PyGILState_STATE state_{};
};

}  // namespace brisknet::bindings
