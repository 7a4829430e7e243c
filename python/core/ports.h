// A model's inputs and outputs in Python: an array for a tensor, a list for a sequence, None for an empty optional.
#pragma once

#include <nanobind/nanobind.h>

#include <vector>

#include "driver/model.h"

namespace tenon::python {

/// One tensor for `port`, in its element type. Its memory stays valid while what is added to `keepers` lives.
Tensor tensor_for(const Port& port, nanobind::handle value, std::vector<nanobind::object>& keepers);
/// The same for a port of any kind.
Items items_for(const Port& port, nanobind::handle value, std::vector<nanobind::object>& keepers);
/// A tensor of an output as Python holds it. Strings are an array of objects.
nanobind::object array_of(const Port& port, Tensor tensor);
/// The same for a port of any kind.
nanobind::object value_of(const Port& port, Items items);

void bind_port(nanobind::module_& module);

}  // namespace tenon::python
