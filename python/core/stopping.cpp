#include "core/stopping.h"

#include <chrono>

namespace tenon::python {

namespace nb = nanobind;

std::function<bool()> stop_test(const StopFlag* flag) {
  using Clock = std::chrono::steady_clock;
  // Taking the GIL may mean waiting for it, so a run looks for signals only now and then.
  static constexpr auto kPause = std::chrono::milliseconds(100);
  return [flag, due = Clock::time_point()]() mutable {
    const Clock::time_point now = Clock::now();
    if (due == Clock::time_point()) due = now + kPause;
    if (now >= due) {
      due = now + kPause;
      const nb::gil_scoped_acquire acquired;
      if (PyErr_CheckSignals() != 0) nb::raise_python_error();
    }
    return flag != nullptr && flag->raised.load();
  };
}

void bind_stop_flag(nb::module_& module) {
  nb::class_<StopFlag>(module, "StopFlag",
                       "Ends the runs that are given it, at the next turn of a loop, once it is raised.")
      .def(nb::init())
      .def_prop_rw(
          "raised", [](const StopFlag& flag) { return flag.raised.load(); },
          [](StopFlag& flag, bool raised) { flag.raised = raised; });
}

}  // namespace tenon::python
