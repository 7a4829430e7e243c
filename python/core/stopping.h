// Ending a run from Python: by Ctrl-C, or by a flag that another thread raises.
#pragma once

#include <nanobind/nanobind.h>

#include <atomic>
#include <functional>

namespace tenon::python {

struct StopFlag {
  std::atomic<bool> raised = false;
};

/// The test for one run, which calls it without the GIL. It throws what a signal's handler raises. `flag` may be null.
std::function<bool()> stop_test(const StopFlag* flag);

void bind_stop_flag(nanobind::module_& module);

}  // namespace tenon::python
