// A compiled formula as Python sees it.
#pragma once

#include <nanobind/nanobind.h>

namespace tenon::python {

/// Adds `Formula`, which `tenon.expr` keeps in its cache.
void bind_formula(nanobind::module_& module);

}  // namespace tenon::python
