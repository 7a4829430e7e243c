// `tenon check`: loads a model, and shows what it takes and gives.
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/model_arguments.h"
#include "driver/feeds.h"
#include "driver/library/description.h"
#include "driver/load.h"
#include "support/display.h"
#include "support/text.h"

namespace tenon::cli {
namespace {

void check_requirements(std::span<const Requirement> requirements, const SymbolValues& dims) {
  Graph scratch;
  for (Requirement requirement : requirements) {
    requirement.left = substitute(requirement.left, dims);
    requirement.right = substitute(requirement.right, dims);
    scratch.require(std::move(requirement));
  }
}

void add_ports(Table& table, std::string_view heading, std::vector<Port> ports, const SymbolValues& dims) {
  table.add_line(fmt::format("{}:{}", heading, ports.empty() ? " none" : ""));
  for (Port& port : ports) {
    for (Size& size : port.type.shape) size = substitute(size, dims);
    table.add({"  " + port.name, describe(port), port.has_default ? "optional" : ""});
  }
}

/// Parameters are the stored floats and quantised bytes; scalars and tables of indices are not among them.
std::string parameters_text(const Graph& graph) {
  int64_t count = 0;
  int64_t bytes = 0;
  std::set<const std::byte*> seen;
  const auto add = [&](const Tensor& tensor) {
    const bool learned =
        is_float(part_type(tensor.dtype())) || tensor.dtype() == DType::i8 || tensor.dtype() == DType::u8;
    if (!learned || tensor.extents().empty() || !seen.insert(tensor.data()).second) return;
    count += tensor.count();
    bytes += tensor.bytes();
  };
  for (std::vector<const Graph*> pending = {&graph}; !pending.empty();) {
    const Graph& part = *pending.back();
    pending.pop_back();
    for (int32_t index = 0; index < part.size(); ++index) {
      const Node& node = part[NodeId{index}];
      if (node.op == Op::constant) add(node.tensor);
      for (size_t block = 0; node.control && block < node.control->blocks.size(); ++block)
        pending.push_back(&node.control->blocks[block]);
    }
  }
  for (const Input& input : graph.inputs()) {
    if (input.default_value) add(*input.default_value);
  }
  return fmt::format("{} ({})\n", counted(count, "parameter"), quantity(static_cast<double>(bytes), "B"));
}

std::string built_text(const library::Description& built) {
  return fmt::format("built for {}, with {} of weights {}\n", join(built.targets, " and "),
                     quantity(static_cast<double>(built.plan.weight_bytes), "B"),
                     built.weights_file.empty() ? "embedded" : "in " + built.weights_file);
}

std::vector<Port> ports_of(const std::vector<lang::NamedType>& variables) {
  std::vector<Port> ports;
  for (const auto& [name, type] : variables) ports.push_back({name, type});
  return ports;
}

std::string graph_text(const lang::GraphSummary& graph, const SymbolValues& dims, bool lists_parameters) {
  check_requirements(graph.requirements, dims);
  Table table("<<<", "");
  if (!graph.name.empty()) table.add_line("graph " + graph.name);
  add_ports(table, "inputs", ports_of(graph.inputs), dims);
  add_ports(table, "outputs", ports_of(graph.outputs), dims);
  if (lists_parameters) add_ports(table, "parameters", ports_of(graph.parameters), dims);
  Size count = 0;
  double bytes = 0;
  for (const auto& [name, type] : graph.parameters) {
    count = count + product(type.shape);
    bytes += estimate(product(type.shape)) * size_of(type.dtype);
  }
  return table.text() + fmt::format("{} ({})\n", counted(count.offset(), "parameter"), quantity(bytes, "B"));
}

/// A source file is described without building its graph, so even one that cannot run yet is.
std::string program_text(const lang::ProgramSummary& program, const ModelArguments& arguments, bool lists_parameters) {
  std::vector<Port> inputs;
  for (const lang::GraphSummary& graph : program.graphs) {
    for (const auto& [name, type] : graph.inputs) inputs.push_back({name, type});
  }
  arguments.check_dims(inputs);
  std::vector<std::string> parts;
  Table meta("<<");
  for (const auto& [key, value] : program.meta) meta.add({key, value});
  if (!program.meta.empty()) parts.push_back("meta:\n" + meta.text());
  for (const lang::GraphSummary& graph : program.graphs)
    parts.push_back(graph_text(graph, arguments.dims, lists_parameters));
  if (program.graphs.empty()) parts.emplace_back("a module without a graph\n");
  return join(parts, "\n");
}

}  // namespace

void check_command(Parser& parser) {
  ModelArguments arguments;
  arguments.declare_model(parser, "Check the model for this size");
  bool lists_parameters = false;
  parser.flag("--parameters", "List the name and type of each parameter of a source file", lists_parameters);
  parser.parse();

  const auto program = with_progress("checking", [&] { return check_program(arguments.path, arguments.program); });
  if (program) return print(program_text(*program, arguments, lists_parameters));
  if (lists_parameters) misuse("--parameters is for a .tn or .th file");
  const Blueprint model = arguments.load();
  const Graph& graph = model.first.graph;
  check_requirements(graph.requirements(), arguments.dims);
  Table signature("<<<", "");
  add_ports(signature, "inputs", model.inputs, arguments.dims);
  add_ports(signature, "outputs", model.outputs, arguments.dims);
  if (model.prebuilt) return print(signature.text() + built_text(library::read_description(arguments.path)));
  print(signature.text() + (model.first.question
                                ? "it is compiled in part at run time: " + model.first.question->reason + "\n"
                                : parameters_text(graph)));
}

}  // namespace tenon::cli
