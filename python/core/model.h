// A compiled model as Python sees it.
#pragma once

#include <nanobind/nanobind.h>

namespace tenon::python {

/// Adds `Model`, the records that it returns, and the functions that compile one.
void bind_model(nanobind::module_& module);

}  // namespace tenon::python
