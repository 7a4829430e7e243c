#include "core/graph.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "core/arrays.h"
#include "core/casters.h"
#include "core/model.h"
#include "ops/random.h"
#include "support/error.h"

namespace tenon::python {
namespace {

/// Dense elements that the caller keeps alive: their type, their sizes and their address.
using Memory = std::tuple<DType, Extents, uintptr_t>;

Tensor tensor_at(const Memory& memory, std::shared_ptr<const void> owner = nullptr) {
  const auto& [dtype, extents, address] = memory;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return Tensor::borrow(dtype, extents, reinterpret_cast<const void*>(address), std::move(owner));
}

std::vector<Tensor> run_on(nb::handle bound, const std::vector<Memory>& inputs, const RunOptions& options) {
  const Model& model = model_of(bound);
  expect(inputs.size() == model.inputs().size(), "there is memory for each input");
  std::vector<NamedTensor> feeds;
  for (const Port& port : model.inputs()) feeds.push_back({port.name, tensor_at(inputs[feeds.size()])});
  const nb::gil_scoped_release released;
  return model.run(feeds, options);
}

nb::list run(nb::handle bound, const std::vector<Memory>& inputs) {
  nb::list capsules;
  for (Tensor& result : run_on(bound, inputs, {})) capsules.append(to_dlpack(std::move(result)));
  return capsules;
}

std::vector<double> time_steps(nb::handle bound, const std::vector<Memory>& inputs) {
  Timeline timeline;
  run_on(bound, inputs, {.timeline = &timeline});
  std::vector<double> seconds;
  for (const StepTime& step : timeline.steps) seconds.push_back(step.seconds);
  return seconds;
}

void bind_sizes(nb::module_& ops) {
  using Arithmetic = Size (*)(const Size&, const Size&);
  nb::class_<Symbolic> symbolic(ops, "Symbolic");
  const auto define = [&](const std::string& name, Arithmetic function) {
    symbolic.def(("__" + name + "__").c_str(), [=](const Symbolic& a, const Size& b) { return function(a.size, b); });
    symbolic.def(("__r" + name + "__").c_str(), [=](const Symbolic& b, const Size& a) { return function(a, b.size); });
  };
  define("add", [](const Size& a, const Size& b) { return a + b; });
  define("sub", [](const Size& a, const Size& b) { return a - b; });
  define("mul", [](const Size& a, const Size& b) { return a * b; });
  define("floordiv", floor_div);
  define("mod", mod);
  symbolic.def("__neg__", [](const Symbolic& a) { return -a.size; })
      .def(
          "__eq__", [](const Symbolic& a, const Size& b) { return a.size == b; }, nb::is_operator())
      .def("__bool__", [](const Symbolic&) -> bool { nb::raise_type_error("a symbolic size has no truth value"); })
      .def("__repr__", [](const Symbolic& a) { return to_string(a.size); });
  ops.def("symbol", Size::symbol);
  ops.def("least", [](const Size& a, const Size& b) { return min(a, b); });
  ops.def("greatest", [](const Size& a, const Size& b) { return max(a, b); });
}

}  // namespace

void bind_graph(nb::module_& module) {
  nb::module_ ops = module.def_submodule("_ops");
  bind_sizes(ops);
  bind_operations(ops);
  nb::class_<Graph>(ops, "Graph")
      .def(nb::init())
      .def_rw("precision", &Graph::precision)
      .def("mark",
           [](Graph& graph, const std::string& label, const std::string& context) {
             graph.current_origin = std::make_shared<const Source>(Source{label, context});
           })
      .def("input", [](Graph& graph, const std::string& name, DType dtype,
                       const Shape& shape) { return input(graph, name, {dtype, shape}); })
      .def("constant", [](Graph& graph, const Memory& memory,
                          nb::handle owner) { return constant(graph, tensor_at(memory, keeper_of(owner))); })
      .def("fill",
           [](Graph& graph, DType dtype, int64_t value) { return fill(graph, Scalar::of_integer(dtype, value)); })
      .def("fill", [](Graph& graph, DType dtype, double value) { return fill(graph, Scalar::of(dtype, value)); })
      .def("size", size_value)
      .def("iota", [](Graph& graph, const Shape& shape, int64_t axis) { return iota(graph, shape, axis); })
      .def("stream_key", stream_key)
      .def("require_at_most",
           [](Graph& graph, const Size& left, const Size& right, const std::string& message) {
             graph.require({left, Relation::at_most, right, message});
           })
      .def("output", [](Graph& graph, const std::string& name, Value value) { graph.add_output(name, value.id); })
      .def("blueprint", [](const Graph& graph) { return Blueprint(graph); });
  ops.def("run", run).def("time_steps", time_steps);
}

}  // namespace tenon::python
