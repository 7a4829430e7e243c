// Writing graphs from Python, for front ends that live there. python/tenon/_ops.pyi describes it all.
#pragma once

#include <nanobind/nanobind.h>

namespace tenon::python {

/// Adds the private submodule `_ops`: graphs, sizes and operations, and running a model on memory that others own.
void bind_graph(nanobind::module_& module);

/// Adds `Value` and the functions of src/ops to that submodule.
void bind_operations(nanobind::module_& ops);

}  // namespace tenon::python
