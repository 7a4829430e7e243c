// `tenon check`: loads a model, and shows what it takes and gives.
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/model_arguments.h"
#include "driver/feeds.h"
#include "support/display.h"

namespace tenon::cli {
namespace {

void check_requirements(const Graph& graph, const SymbolValues& dims) {
  Graph scratch;
  for (Requirement requirement : graph.requirements()) {
    requirement.left = substitute(requirement.left, dims);
    requirement.right = substitute(requirement.right, dims);
    scratch.require(std::move(requirement));
  }
}

void add_ports(Table& table, std::string_view heading, std::vector<Port> ports, const SymbolValues& dims) {
  table.add_line(fmt::format("{}:{}", heading, ports.empty() ? " none" : ""));
  for (Port& port : ports) {
    for (Size& size : port.type.shape) size = substitute(size, dims);
    table.add({"  " + port.name, to_string(port.type), port.has_default ? "optional" : ""});
  }
}

/// Parameters are the stored floats and quantised bytes; scalars and tables of indices are not among them.
std::string parameters_text(const Graph& graph) {
  int64_t count = 0;
  int64_t bytes = 0;
  std::set<const std::byte*> seen;
  const auto add = [&](const Tensor& tensor) {
    const bool learned = is_float(tensor.dtype()) || tensor.dtype() == DType::i8 || tensor.dtype() == DType::u8;
    if (!learned || tensor.extents().empty() || !seen.insert(tensor.data()).second) return;
    count += tensor.count();
    bytes += tensor.bytes();
  };
  for (int32_t index = 0; index < graph.size(); ++index) {
    if (graph[NodeId{index}].op == Op::constant) add(graph[NodeId{index}].tensor);
  }
  for (const Input& input : graph.inputs()) {
    if (input.default_value) add(*input.default_value);
  }
  return fmt::format("{} ({})\n", counted(count, "parameter"), quantity(static_cast<double>(bytes), "B"));
}

}  // namespace

void check_command(Parser& parser) {
  ModelArguments arguments;
  arguments.declare_model(parser, "Check the model for this size");
  parser.parse();

  const Graph graph = arguments.load();
  check_requirements(graph, arguments.dims);
  Table signature("<<<", "");
  add_ports(signature, "inputs", inputs_of(graph), arguments.dims);
  add_ports(signature, "outputs", outputs_of(graph), arguments.dims);
  print(signature.text() + parameters_text(graph));
}

}  // namespace tenon::cli
