// What an ONNX file declares, and which operators it may use.
#pragma once

#include <nanobind/nanobind.h>

namespace tenon::python {

/// Adds `read_interface`, `read_file_interface`, `onnx_operators` and their records to `module`.
void bind_interface(nanobind::module_& module);

}  // namespace tenon::python
