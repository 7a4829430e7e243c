// The extension module `tenon._core`.
#include <nanobind/nanobind.h>
#include <nanobind/stl/vector.h>

#include "cli/main.h"
#include "core/decoder.h"
#include "core/formula.h"
#include "core/graph.h"
#include "core/interface.h"
#include "core/library.h"
#include "core/model.h"
#include "core/plugins.h"
#include "core/ranks.h"
#include "core/text.h"
#include "core/trainer.h"
#include "driver/machine.h"
#include "support/error.h"

namespace tenon::python {
namespace {

using namespace nb::literals;

void bind_error(nb::module_& module) {
  const nb::object type = nb::steal(
      PyErr_NewExceptionWithDoc("tenon.Error", "A fault in the model, its inputs or the options.", nullptr, nullptr));
  module.attr("Error") = type;
  const auto translate = [](const std::exception_ptr& thrown, void* python_type) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Error& error) {
      PyErr_SetObject(static_cast<PyObject*>(python_type), to_python(error.what()).ptr());
    }
  };
  nb::register_exception_translator(translate, type.inc_ref().ptr());
}

int run_command(const std::vector<nb::bytes>& arguments) {
  std::vector<const char*> pointers;
  for (const nb::bytes& argument : arguments) pointers.push_back(argument.c_str());
  pointers.push_back(nullptr);
  const nb::gil_scoped_release released;
  return cli::main(arguments.size(), pointers.data());
}

nb::tuple limits(int threads) {
  const MachineLimits measured = measure_limits({.threads = threads});
  return nb::make_tuple(measured.flops_per_second, measured.bytes_per_second);
}

void bind(nb::module_& module) {
  // A model that a daemon thread still holds at exit is no leak worth a report.
  nb::set_leak_warnings(false);
  module.attr("__version__") = TENON_VERSION;
  bind_error(module);
  bind_ranks(module);
  bind_model(module);
  bind_plugins(module);
  bind_formula(module);
  bind_decoder(module);
  bind_trainer(module);
  bind_interface(module);
  bind_library(module);
  bind_graph(module);
  module.def("run_command", run_command, "arguments"_a);
  module.def("measure_limits", limits, "threads"_a);
}

}  // namespace
}  // namespace tenon::python

NB_MODULE(_core, module) { tenon::python::bind(module); }
