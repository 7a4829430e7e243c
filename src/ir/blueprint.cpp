#include "ir/blueprint.h"

#include <fmt/core.h>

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
  for (const Input& input : graph.inputs())
    inputs.push_back({input.name, graph[input.node].type, input.default_value.has_value()});
  for (const Output& output : graph.outputs()) outputs.push_back({output.name, graph[output.node].type});
  first = {std::move(graph), std::nullopt, std::vector(outputs.size(), 1)};
}

}  // namespace tenon
