#include "ir/blueprint.h"

#include <fmt/core.h>
#include "ir/state.h"
#include "ir/subgraph.h"
#include "support/error.h"

namespace tenon {

std::string describe(const Port& port) {
  const std::string element(port.is_text ? "string" : name_of(port.type.dtype));
  return fmt::format("{}{}{}{}", port.is_optional ? "optional " : "", port.is_sequence ? "sequence of " : "", element,
                     port.has_rank ? to_string(port.type.shape) : "[..]");
}

std::string item_name(const Port& port, size_t position) {
  return port.is_sequence ? fmt::format("{}[{}]", port.name, position) : port.name;
}

Blueprint::Blueprint(Graph graph) {
  for (const Input& input : graph.inputs()) {
    if (!is_state(input.name)) inputs.push_back({input.name, graph[input.node].type, input.default_value.has_value()});
  }
  std::vector<Output> states;
  for (const Output& output : graph.take_outputs()) {
    if (output.name.starts_with(kStartMark)) {
      starts[output.name.substr(kStartMark.size())] = fixed_subgraph(graph, output.node, "the first value of a state");
    } else if (is_state(output.name)) {
      states.push_back(output);
    } else {
      graph.add_output(output.name, output.node);
      outputs.push_back({output.name, graph[output.node].type});
    }
  }
  for (const auto& [name, node] : states) graph.add_output(name, node);
  first = {std::move(graph), std::nullopt, std::vector(outputs.size(), 1)};
}

}  // namespace tenon
