#include "backend/mlir/module.h"

#include <fmt/format.h>

#include "backend/mlir/spelling.h"
#include "backend/mlir/steps.h"
#include "backend/mlir/tensors.h"
#include "ir/state.h"
#include "support/error.h"
#include "support/text.h"

namespace tenon::mlir {
namespace {

/// The attributes that say which input, output or state a value is.
std::string port_attributes(const std::string& name, const Type& type) {
  return fmt::format("tenon.{} = {}, tenon.type = {}", is_state(name) ? "state" : "name",
                     string_literal(is_state(name) ? name.substr(kStateMark.size()) : name),
                     string_literal(to_string(type)));
}

/// Takes the values of the symbols from the arguments' sizes, and checks the other sizes against them.
void bind_inputs(Writer& w, const Graph& graph, const Ssas& arguments) {
  for (const bool checking : {false, true}) {
    for (size_t position = 0; position < graph.inputs().size(); ++position) {
      const Input& input = graph.inputs()[position];
      const Type& type = graph[input.node].type;
      w.origin = graph[input.node].origin;
      for (size_t axis = 0; axis < type.shape.size(); ++axis) {
        const Size& size = type.shape[axis];
        if (size.constant()) continue;
        const Ssa given = size_along(w, arguments[position], axis);
        if (!checking && size.atom() != nullptr && size.atom()->kind == Atom::Kind::symbol && !w.can_compute(size))
          w.define(size, given);
        if (checking && w.size(size).name != given.name)
          assert_that(w, w.compare("eq", given, w.size(size)),
                      fmt::format("input '{}' must be {}", input.name, to_string(type)));
      }
    }
  }
}

/// Whether a kernel draws random numbers from the count of earlier runs.
bool counts_runs(const Schedule& schedule, const Size& run) {
  bool found = false;
  for_each_launch(schedule, [&](const Schedule&, const Step& step) {
    for (const Size& parameter : step.call.parameters)
      found = found || any_atom(parameter, [&](const Atom& atom) { return atom.hash == run.atom()->hash; });
  });
  return found;
}

}  // namespace

std::string write_module(const Schedule& schedule, const Constants& constants) {
  const Graph& graph = *schedule.graph;
  Writer w(Writer::Locations::written);
  Definitions definitions;
  Ssas arguments;
  std::vector<std::string> parameters;
  for (const Input& input : graph.inputs()) {
    const Node& node = graph[input.node];
    std::string attributes = port_attributes(input.name, node.type);
    if (constants.starts.contains(input.name))
      attributes += ", tenon.start = " + definitions.attribute_for(constants.starts.at(input.name));
    const Ssa& argument = arguments.emplace_back(w.fresh(shaped_type(node.type)));
    parameters.push_back(
        fmt::format("{}: {} {{{}}}{}", argument.name, argument.type, attributes, location(node.origin)));
  }
  if (const Size run = Size::symbol("$run"); counts_runs(schedule, run)) {
    w.define(run, {"%run", "index"});
    parameters.emplace_back("%run: index {tenon.run}");
  }
  const std::string body = w.region([&] {
    bind_inputs(w, graph, arguments);
    w.finish("return", write_steps(w, definitions, constants, schedule, arguments));
  });
  const std::string results = join(graph.outputs(), ",\n    ", [&](const Output& output) {
    const Type& type = graph[output.node].type;
    return fmt::format("{} {{{}}}", shaped_type(type), port_attributes(output.name, type));
  });
  std::string text =
      fmt::format("func.func @main(\n    {}\n) -> (\n    {}\n) {}\n", join(parameters, ",\n    "), results, body);
  definitions.append_to(text);
  return text;
}

}  // namespace tenon::mlir
