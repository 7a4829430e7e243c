#include "core/model.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "core/arrays.h"
#include "core/text.h"
#include "driver/feeds.h"
#include "driver/load.h"
#include "driver/model.h"
#include "driver/report.h"
#include "support/error.h"

namespace tenon::python {
namespace {

using namespace nb::literals;

/// A model, with its names as Python strings so that a run makes none.
class BoundModel {
 public:
  explicit BoundModel(Model model) : model_(std::move(model)) {
    for (const Port& port : model_.inputs()) input_ports_[to_python(port.name)] = &port - model_.inputs().data();
    for (const Port& port : model_.outputs()) output_names_.push_back(to_python(port.name));
  }

  const Model& model() const { return model_; }

  nb::dict run(nb::handle inputs) const {
    std::vector<NamedTensor> feeds;
    std::vector<nb::object> keepers;
    feeds.reserve(model_.inputs().size());
    keepers.reserve(model_.inputs().size());
    for (const auto [name, value] : snapshot(inputs)) feeds.push_back(feed(name, value, keepers));

    std::vector<Tensor> results;
    {
      const nb::gil_scoped_release released;
      results = model_.run(feeds);
    }
    nb::dict outputs;
    for (size_t i = 0; i < results.size(); ++i) outputs[output_names_[i]] = to_numpy(std::move(results[i]));
    return outputs;
  }

 private:
  /// The items of any mapping. Reading an input can run Python code, which could change the caller's own dict.
  static nb::dict snapshot(nb::handle mapping) {
    if (!PyDict_Check(mapping.ptr()) && !nb::hasattr(mapping, "keys")) {
      nb::raise_type_error("run needs a dict from input names to arrays, but got a %s", nb::inst_name(mapping).c_str());
    }
    nb::dict items;
    items.update(mapping);
    return items;
  }

  NamedTensor feed(nb::handle name, nb::handle value, std::vector<nb::object>& keepers) const {
    if (!nb::isinstance<nb::str>(name)) nb::raise_type_error("%s is not an input's name", nb::repr(name).c_str());
    const nb::handle position = PyDict_GetItem(input_ports_.ptr(), name.ptr());
    // The model itself words the error for a name that it does not know.
    if (!position) return {nb::cast<std::string>(name), Tensor()};

    const Port& port = model_.inputs()[nb::cast<size_t>(position)];
    auto [tensor, keeper] = from_python(value, port.name);
    keepers.push_back(std::move(keeper));
    // NumPy takes an empty list for floats, whatever it was meant to hold.
    if (tensor.bytes() == 0) return {port.name, Tensor::allocate(port.type.dtype, tensor.extents())};
    return {port.name, convert_feed(port, std::move(tensor))};
  }

  Model model_;
  nb::dict input_ports_;
  std::vector<nb::str> output_names_;
};

void dump_to_stderr(const std::string& pass, const std::string& text) {
  const nb::gil_scoped_acquire acquired;
  nb::module_::import_("sys").attr("stderr").attr("write")(to_python(fmt::format("# after {}\n{}", pass, text)));
}

std::string path_of(const nb::bytes& bytes) {
  std::string path(bytes.c_str(), bytes.size());
  if (path.find('\0') != std::string::npos) fail("a path cannot hold a null character");
  return path;
}

BoundModel compile_file(const nb::bytes& path, const CompileOptions& options, const lang::Options& program) {
  const std::string name = path_of(path);
  return BoundModel([&] {
    const nb::gil_scoped_release released;
    return Model(load_graph(name, program), options);
  }());
}

BoundModel compile_bytes(const nb::bytes& onnx, const CompileOptions& options, const lang::Options& program) {
  const std::string_view bytes(onnx.c_str(), onnx.size());
  const std::shared_ptr<PyObject> owner(onnx.inc_ref().ptr(), [](PyObject* object) {
    const nb::gil_scoped_acquire acquired;
    Py_DECREF(object);
  });
  return BoundModel([&] {
    const nb::gil_scoped_release released;
    return Model(load_graph(bytes, owner, program), options);
  }());
}

nb::tuple shape_of(const Port& port) {
  nb::list sizes;
  for (const Size& size : port.type.shape) {
    sizes.append(size.constant() ? nb::cast(*size.constant()) : to_python(to_string(size)));
  }
  return nb::tuple(sizes);
}

nb::object plan_of(const BoundModel& bound, bool json) {
  const PlanSummary& plan = bound.model().plan();
  if (!json) return to_python(plan_text(plan));
  return nb::module_::import_("json").attr("loads")(to_python(plan_json(plan)));
}

void bind_records(nb::module_& module) {
  nb::class_<Port>(module, "Port", "An input or an output of a model.")
      .def_prop_ro("name", [](const Port& port) { return to_python(port.name); })
      .def_prop_ro("dtype", [](const Port& port) { return numpy_dtype(port.type.dtype); })
      .def_prop_ro("shape", shape_of, "A number for each fixed size, and a name or a formula for each free one.")
      .def_ro("has_default", &Port::has_default, "Whether a run may leave this input out.")
      .def("__repr__",
           [](const Port& port) { return to_python(fmt::format("<Port {}: {}>", port.name, to_string(port.type))); });

  nb::class_<Stats>(module, "Stats", "What compiling has cost so far.")
      .def_ro("kernels", &Stats::kernels, "Distinct kernels.")
      .def_ro("compiled", &Stats::compiled, "Kernels that went through the code generator.")
      .def_ro("fallback_nodes", &Stats::fallback_nodes, "Nodes that the interpreter runs.")
      .def_ro("compile_seconds", &Stats::compile_seconds)
      .def("__repr__", [](const Stats& stats) {
        return fmt::format("Stats(kernels={}, compiled={}, fallback_nodes={}, compile_seconds={:.3f})", stats.kernels,
                           stats.compiled, stats.fallback_nodes, stats.compile_seconds);
      });
}

void bind_compile(nb::module_& module) {
  nb::class_<CompileOptions>(module, "Options")
      .def("__init__", [](CompileOptions* options) { new (options) CompileOptions{.dump = dump_to_stderr}; })
      .def_rw("threads", &CompileOptions::threads)
      .def_rw("backend", &CompileOptions::backend)
      .def_rw("target", &CompileOptions::target)
      .def_rw("dims", &CompileOptions::dims)
      .def_rw("no_fallback", &CompileOptions::no_fallback)
      .def_rw("disabled_passes", &CompileOptions::disabled_passes)
      .def_rw("dump_after", &CompileOptions::dump_after);
  nb::class_<lang::Options>(module, "ProgramOptions")
      .def(nb::init())
      .def_rw("graph", &lang::Options::graph)
      .def_prop_rw(
          "weights", [](const lang::Options& program) { return nb::bytes(program.weights.c_str()); },
          [](lang::Options& program, const nb::bytes& path) { program.weights = path_of(path); })
      .def_rw("constants", &lang::Options::constants)
      .def_rw("seed", &lang::Options::seed);
  module.def("compile_file", compile_file, "path"_a, "options"_a, "program"_a);
  module.def("compile_bytes", compile_bytes, "onnx"_a, "options"_a, "program"_a);
}

}  // namespace

void bind_model(nb::module_& module) {
  bind_records(module);
  nb::class_<BoundModel>(module, "Model", "Native code and weights, which serve every size of input.",
                         nb::is_weak_referenceable())
      .def("run", &BoundModel::run, "inputs"_a,
           "The outputs by name, as new arrays. It releases the GIL, and several threads may call it at once.")
      .def("plan", plan_of, nb::kw_only(), "json"_a = false,
           "What the model was compiled into: the text of `tenon plan`, or the data of `tenon plan --json`.")
      .def_prop_ro("inputs", [](const BoundModel& bound) { return bound.model().inputs(); })
      .def_prop_ro("outputs", [](const BoundModel& bound) { return bound.model().outputs(); })
      .def_prop_ro("stats", [](const BoundModel& bound) { return bound.model().stats(); });
  bind_compile(module);
}

}  // namespace tenon::python
