// A compiled model as Python sees it.
#pragma once

#include <nanobind/nanobind.h>

#include <string>

#include "driver/model.h"

namespace tenon::python {

/// The path in `bytes`, or an `Error` if it has a null character.
std::string path_of(const nanobind::bytes& bytes);
/// What an instance of `Model` holds.
const Model& model_of(nanobind::handle model);

/// Adds `Model`, the records that it returns, and the functions that compile one.
void bind_model(nanobind::module_& module);

}  // namespace tenon::python
