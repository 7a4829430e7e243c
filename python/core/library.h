// Building libraries and programs from Python.
#pragma once

#include <nanobind/nanobind.h>

namespace tenon::python {

/// Adds `BuildOptions` and `build_library`.
void bind_library(nanobind::module_& module);

}  // namespace tenon::python
