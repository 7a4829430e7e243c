// Training as Python sees it.
#pragma once

#include <nanobind/nanobind.h>

namespace tenon::python {

/// Adds `Trainer`, `train`, and the records that they take.
void bind_trainer(nanobind::module_& module);

}  // namespace tenon::python
