// Plugins, and operators that are written in Python.
#pragma once

#include <nanobind/nanobind.h>

namespace tenon::python {

void bind_plugins(nanobind::module_& module);

}  // namespace tenon::python
