#include "core/library.h"

#include <nanobind/stl/string.h>

#include "core/model.h"
#include "driver/library/build.h"

namespace tenon::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;
using library::BuildOptions;
using library::Form;
using library::Runs;
using library::WeightsPlace;

void make_options(BuildOptions* build, const nb::bytes& path, bool is_program, const std::string& prefix,
                  const std::string& place, const std::string& runs, uint64_t seed) {
  new (build) BuildOptions{.path = path_of(path), .prefix = prefix, .seed = seed};
  build->form = is_program ? Form::program : build->path.ends_with(".a") ? Form::archive : Form::shared;
  if (place == "embedded") build->weights = WeightsPlace::embedded;
  if (place == "file") build->weights = WeightsPlace::beside;
  if (place == "seed") build->weights = WeightsPlace::seeded;
  if (!runs.empty()) build->runs = runs == "any" ? Runs::any : Runs::usual;
}

nb::list as_bytes(const std::vector<std::string>& paths) {
  nb::list list;
  for (const std::string& path : paths) list.append(nb::bytes(path.c_str()));
  return list;
}

nb::list build_library(Blueprint& model, const CompileOptions& options, const BuildOptions& build) {
  return as_bytes([&] {
    const nb::gil_scoped_release released;
    return library::build_library(std::move(model), options, build);
  }());
}

}  // namespace

void bind_library(nb::module_& module) {
  nb::class_<BuildOptions>(module, "BuildOptions")
      .def("__init__", make_options, "path"_a, "is_program"_a, "prefix"_a, "place"_a, "runs"_a, "seed"_a)
      .def("possible_files", [](const BuildOptions& build) { return as_bytes(library::possible_files(build)); });
  module.def("build_library", build_library, "model"_a, "options"_a, "build"_a);
}

}  // namespace tenon::python
