// What `tenon.generation` needs of the native code.
#pragma once

#include <nanobind/nanobind.h>

namespace tenon::python {

void bind_decoder(nanobind::module_& module);

}  // namespace tenon::python
