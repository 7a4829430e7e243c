// The ranks of a launcher, as Python sees them.
#pragma once

#include <nanobind/nanobind.h>

namespace tenon::python {

/// Adds `SplitOptions`, and the functions under `tenon.distributed`.
void bind_ranks(nanobind::module_& module);

}  // namespace tenon::python
