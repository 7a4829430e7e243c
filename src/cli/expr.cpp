// `tenon expr`: applies a formula to arrays.
#include "ops/expr.h"

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/inputs.h"
#include "cli/outputs.h"
#include "driver/feeds.h"
#include "driver/formula.h"

namespace tenon::cli {
namespace {

/// Every input that a formula can have. Those that it does not read may be left out, but for x.
std::vector<Port> ports_of(const Graph& graph) {
  const std::vector<bool> live = live_nodes(graph);
  std::vector<Port> ports = Blueprint(graph).inputs;
  for (size_t position = 1; position < ports.size(); ++position)
    ports[position].has_default = !live[graph.inputs()[position].node.index];
  return ports;
}

/// An array for each port, where x stands in for those that were left out.
std::vector<Tensor> arrays_for(std::span<const Port> ports, std::span<const NamedTensor> feeds) {
  std::vector<Tensor> arrays;
  for (const Port& port : ports) {
    const auto given = std::ranges::find(feeds, port.name, &NamedTensor::name);
    arrays.push_back(given != feeds.end() ? given->tensor : arrays.at(0));
  }
  return arrays;
}

}  // namespace

void expr_command(Parser& parser) {
  std::string text;
  InputArguments inputs;
  std::vector<std::string> output_files;
  ModelArguments arguments;
  parser.add({.names = "FORMULA", .help = "Such as 'x * sigmoid(1.702 * a)'", .dashed = true}, text);
  parser.add({"-i,--input", "[NAME=]FILE", "x, or one of a to v, from an npy file; or all from a bundle"},
             inputs.files);
  parser.add({"-o,--output", "FILE", "Write the result to a file instead of a summary"}, output_files);
  arguments.declare_plugins(parser);
  arguments.declare_compilation(parser);
  parser.parse();

  const Graph graph = formula_graph(text, kMostExprInputs);
  if (inputs.files.empty()) misuse("a formula needs arrays, as in -i x=FILE.npy");
  const std::vector<Destination> destinations = destinations_of(output_files, Blueprint(graph).outputs, "");
  const std::vector<Port> ports = ports_of(graph);
  const std::vector<Tensor> arrays = arrays_for(ports, inputs.read(ports));
  const std::vector<NamedTensor> result = {{graph.outputs()[0].name, with_progress("running", [&] {
                                              return Formula(graph, arguments.options).apply(arrays);
                                            })}};
  if (destinations.empty()) return print(summarise(result));
  write_outputs(destinations, result);
}

}  // namespace tenon::cli
