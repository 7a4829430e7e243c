#include "core/model.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "autodiff/blueprint.h"
#include "core/arrays.h"
#include "core/device_arrays.h"
#include "core/ports.h"
#include "core/stopping.h"
#include "core/text.h"
#include "dist/split_model.h"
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
  /// `cuda` is the GPU whose tensors a run can take, if any.
  BoundModel(dist::SplitModel part, const Gpu* cuda) : part_(std::move(part)), cuda_(cuda) {
    for (const Port& port : model().inputs()) input_ports_[to_python(port.name)] = &port - model().inputs().data();
    for (const Port& port : model().outputs()) output_names_.push_back(to_python(port.name));
  }

  const Model& model() const { return part_.model; }
  const std::string& split() const { return part_.split; }

  nb::dict run(nb::handle inputs, const StopFlag* flag) const {
    RunOptions options{.is_stopped = stop_test(flag)};
    std::vector<nb::object> keepers;
    keepers.reserve(model().inputs().size());
    return is_single_ ? run_tensors(snapshot(inputs), options, keepers) : run_items(snapshot(inputs), options, keepers);
  }

 private:
  nb::dict run_tensors(const nb::dict& inputs, RunOptions& options, std::vector<nb::object>& keepers) const {
    std::vector<NamedTensor> feeds;
    feeds.reserve(model().inputs().size());
    for (const auto [name, value] : inputs) {
      const Port* port = port_named(name);
      feeds.push_back(port != nullptr ? NamedTensor{port->name, feed_for(*port, value, options, keepers)}
                                      : NamedTensor{nb::cast<std::string>(name)});
    }
    std::vector<Tensor> results;
    {
      const nb::gil_scoped_release released;
      results = part_.run(feeds, options);
    }
    nb::dict outputs;
    for (size_t i = 0; i < results.size(); ++i)
      outputs[output_names_[i]] = output_for(model().outputs()[i], std::move(results[i]), options);
    return outputs;
  }

  /// An input on the model's GPU stays there if it needs no conversion, and the outputs then stay there too.
  Tensor feed_for(const Port& port, nb::handle value, RunOptions& options, std::vector<nb::object>& keepers) const {
    if (cuda_ == nullptr || port.is_text || !is_on_cuda(value)) return tensor_for(port, value, keepers);
    auto [tensor, keeper] = from_cuda(value, port.name);
    keepers.push_back(std::move(keeper));
    options.keeps_outputs_on_device = true;
    // The model compares a tensor with the default that it replaces.
    if (tensor.dtype() != port.type.dtype || port.has_default) return convert_feed(port, cuda_->download(tensor));
    options.device_inputs.push_back(tensor.data());
    return tensor;
  }

  nb::object output_for(const Port& port, Tensor tensor, const RunOptions& options) const {
    if (!options.keeps_outputs_on_device) return array_of(port, std::move(tensor));
    return port.is_text ? array_of(port, cuda_->download(tensor)) : to_device_array(*cuda_, std::move(tensor));
  }

  nb::dict run_items(const nb::dict& inputs, const RunOptions& options, std::vector<nb::object>& keepers) const {
    std::vector<NamedItems> feeds;
    for (const auto [name, value] : inputs) {
      const Port* port = port_named(name);
      feeds.push_back({nb::cast<std::string>(name), port != nullptr ? items_for(*port, value, keepers) : Items()});
    }
    std::vector<Items> results;
    {
      const nb::gil_scoped_release released;
      results = model().run_items(feeds, options);
    }
    nb::dict outputs;
    for (size_t i = 0; i < results.size(); ++i)
      outputs[output_names_[i]] = value_of(model().outputs()[i], std::move(results[i]));
    return outputs;
  }

  /// The items of any mapping. Reading an input can run Python code, which could change the caller's own dict.
  static nb::dict snapshot(nb::handle mapping) {
    if (!PyDict_Check(mapping.ptr()) && !nb::hasattr(mapping, "keys")) {
      nb::raise_type_error("run needs a dict from input names to arrays, but got a %s", nb::inst_name(mapping).c_str());
    }
    nb::dict items;
    items.update(mapping);
    return items;
  }

  /// Null for a name that the model does not know, for which it words the error itself.
  const Port* port_named(nb::handle name) const {
    if (!nb::isinstance<nb::str>(name)) nb::raise_type_error("%s is not an input's name", nb::repr(name).c_str());
    const nb::handle position = PyDict_GetItem(input_ports_.ptr(), name.ptr());
    return position ? &model().inputs()[nb::cast<size_t>(position)] : nullptr;
  }

  dist::SplitModel part_;
  const Gpu* cuda_;
  bool is_single_ = std::ranges::all_of(model().inputs(), &Port::is_single) &&
                    std::ranges::all_of(model().outputs(), &Port::is_single);
  nb::dict input_ports_;
  std::vector<nb::str> output_names_;
};

void dump_to_stderr(const std::string& pass, const std::string& text) {
  const nb::gil_scoped_acquire acquired;
  nb::module_::import_("sys").attr("stderr").attr("write")(to_python(fmt::format("# after {}\n{}", pass, text)));
}

Blueprint load_file(const nb::bytes& path, const lang::Options& program) {
  const std::string name = path_of(path);
  const nb::gil_scoped_release released;
  return load_model(name, program);
}

Blueprint load_bytes(const nb::bytes& onnx, const lang::Options& program) {
  const std::string_view bytes(onnx.c_str(), onnx.size());
  const std::shared_ptr<const void> owner = keeper_of(onnx);
  const nb::gil_scoped_release released;
  return load_model(bytes, owner, program);
}

/// Empties `blueprint`, so that the model's file can be let go.
BoundModel compile(Blueprint& blueprint, const CompileOptions& options, const dist::SplitOptions* split) {
  dist::SplitModel part = [&] {
    const nb::gil_scoped_release released;
    return dist::compile_split(std::move(blueprint), options, split != nullptr ? *split : dist::SplitOptions{"none"});
  }();
  return {std::move(part), options.backend == "cuda" ? &kCuda.open() : nullptr};
}

nb::dict state_of(const BoundModel& bound) {
  nb::dict arrays;
  for (const auto& [name, tensor] : bound.model().state()) arrays[to_python(name)] = to_numpy(tensor.clone());
  return arrays;
}

void set_state(const BoundModel& bound, const std::string& name, nb::handle value) {
  const HeldTensor held = from_python(value, name);
  const nb::gil_scoped_release released;
  bound.model().set_state(name, held.tensor);
}

nb::object plan_of(const BoundModel& bound, bool json) {
  const PlanSummary& plan = bound.model().plan();
  if (!json) return to_python(plan_text(plan));
  return nb::module_::import_("json").attr("loads")(to_python(plan_json(plan)));
}

void bind_records(nb::module_& module) {
  nb::class_<Stats>(module, "Stats", "What compiling has cost so far.")
      .def_ro("kernels", &Stats::kernels, "Distinct kernels.")
      .def_ro("compiled", &Stats::compiled, "Those that were not in the cache.")
      .def_ro("specialized", &Stats::specialized, "Kernels that hot shapes have got and kept, beside the others.")
      .def_ro("fallback_nodes", &Stats::fallback_nodes, "Nodes that the interpreter runs.")
      .def_ro("compile_seconds", &Stats::compile_seconds)
      .def("__repr__", [](const Stats& stats) {
        return fmt::format("Stats(kernels={}, compiled={}, specialized={}, fallback_nodes={}, compile_seconds={:.3f})",
                           stats.kernels, stats.compiled, stats.specialized, stats.fallback_nodes,
                           stats.compile_seconds);
      });
}

void bind_compile(nb::module_& module) {
  nb::class_<CompileOptions>(module, "Options")
      .def("__init__", [](CompileOptions* options) { new (options) CompileOptions{.dump = dump_to_stderr}; })
      .def_rw("threads", &CompileOptions::threads)
      .def_rw("backend", &CompileOptions::backend)
      .def_rw("target", &CompileOptions::target)
      .def_rw("dims", &CompileOptions::dims)
      .def_rw("precision", &CompileOptions::precision)
      .def_rw("no_fallback", &CompileOptions::no_fallback)
      .def_rw("no_cache", &CompileOptions::no_cache)
      .def_rw("quantize", &CompileOptions::quantize)
      .def_rw("loose_sizes", &CompileOptions::loose_sizes)
      .def_rw("disabled_passes", &CompileOptions::disabled_passes)
      .def_rw("dump_after", &CompileOptions::dump_after);
  nb::class_<lang::Options>(module, "ProgramOptions")
      .def(nb::init())
      .def_rw("graph", &lang::Options::graph)
      .def_prop_rw(
          "weights", [](const lang::Options& program) { return nb::bytes(program.weights.c_str()); },
          [](lang::Options& program, const nb::bytes& path) { program.weights = path_of(path); })
      .def_rw("constants", &lang::Options::constants)
      .def_rw("kv_cache", &lang::Options::kv_cache)
      .def_rw("seed", &lang::Options::seed);
  const nb::class_<Blueprint> blueprint(module, "Blueprint", "A model that has been read. Compiling uses it up.");
  module.def("load_file", load_file, "path"_a, "program"_a);
  module.def("load_bytes", load_bytes, "onnx"_a, "program"_a);
  module.def(
      "differentiate",
      [](Blueprint& model, const std::string& of, const std::vector<std::string>& names, bool is_weighted) {
        return differentiate(std::move(model), {of, names, is_weighted});
      },
      "model"_a, "of"_a, "names"_a, "is_weighted"_a);
  module.def("compile", compile, "model"_a, "options"_a, "split"_a.none() = nb::none());
}

}  // namespace

std::string path_of(const nb::bytes& bytes) {
  std::string path(bytes.c_str(), bytes.size());
  if (path.find('\0') != std::string::npos) fail("a path cannot hold a null character");
  return path;
}

const Model& model_of(nb::handle model) { return nb::cast<const BoundModel&>(model).model(); }

void bind_model(nb::module_& module) {
  bind_port(module);
  bind_stop_flag(module);
  bind_device_array(module);
  bind_records(module);
  nb::class_<BoundModel>(module, "Model", "Native code and weights, which serve every size of input.",
                         nb::is_weak_referenceable())
      .def("run", &BoundModel::run, "inputs"_a, nb::kw_only(), "stop"_a.none() = nb::none(),
           "The outputs by name, as new arrays. It releases the GIL, and several threads may call it at once.")
      .def(
          "reset", [](const BoundModel& bound) { bound.model().reset(); }, nb::call_guard<nb::gil_scoped_release>(),
          "Gives the model's state its first values again.")
      .def("state", state_of, "A copy of each tensor that lasts between runs, by name.")
      .def("set_state", set_state, "name"_a, "value"_a, "Gives one of them other values, of the same type and shape.")
      .def("plan", plan_of, nb::kw_only(), "json"_a = false,
           "What the model was compiled into: the text of `tenon plan`, or the data of `tenon plan --json`.")
      .def_prop_ro("inputs", [](const BoundModel& bound) { return bound.model().inputs(); })
      .def_prop_ro("outputs", [](const BoundModel& bound) { return bound.model().outputs(); })
      .def_prop_ro("split", &BoundModel::split, "How the ranks divide it: 'data', 'tensor', 'pipeline' or 'none'.")
      .def_prop_ro("stats", [](const BoundModel& bound) { return bound.model().stats(); });
  bind_compile(module);
}

}  // namespace tenon::python
