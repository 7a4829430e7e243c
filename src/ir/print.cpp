#include "ir/print.h"

#include "ir/complex.h"
#include "support/error.h"
#include "support/text.h"

namespace tenon {
namespace {

constexpr int64_t kShownElements = 8;

std::string reference(NodeId id) { return fmt::format("%{}", id.index); }

std::string quoted(const std::string& text) {
  std::string result = "\"";
  for (const char character : text) {
    if (character == '"' || character == '\\') result += '\\';
    result +=
        static_cast<unsigned char>(character) < ' ' ? fmt::format("\\x{:02x}", character) : std::string(1, character);
  }
  return result + '"';
}

std::string elements(const Tensor& tensor) {
  if (tensor.count() > kShownElements) return "{...}";
  std::vector<std::string> values;
  for (int64_t position = 0; position < tensor.count(); ++position)
    values.push_back(show_element(tensor, position, to_string));
  return "{" + join(values, ", ") + "}";
}

bool has_scalar(const Node& node) {
  return node.op == Op::fill || node.op == Op::pad || node.is(Composite::layer_norm) || node.is(Composite::rms_norm) ||
         node.is(Composite::standardize);
}

std::string nested(const Graph& graph, PrintOptions options) {
  std::string text = print(graph, options);
  text.pop_back();
  std::string result;
  for (const char character : text) result += character == '\n' ? std::string("\n  ") : std::string(1, character);
  return result;
}

}  // namespace

std::string print_node(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  std::vector<std::string> parts;
  for (const NodeId operand : node.operands) parts.push_back(reference(operand));
  if (node.op == Op::input) {
    parts.push_back(quoted(graph.inputs()[node.integers[0]].name));
  } else if (!node.integers.empty()) {
    parts.push_back(to_string(shape_of(node.integers)));
  }
  if (!node.sizes.empty()) parts.push_back("sizes " + to_string(node.sizes));
  if (node.op == Op::constant) parts.push_back(elements(node.tensor));
  if (has_scalar(node)) parts.push_back(to_string(node.scalar));
  if (node.op == Op::check || node.op == Op::bind) parts.push_back(quoted(node.message));
  if (node.body) parts.push_back(nested(*node.body, {.origins = false}));
  if (node.control) {
    if (!node.control->symbols.empty()) parts.push_back("binds " + to_string(node.control->symbols));
    for (const Graph& block : node.control->blocks) parts.push_back(nested(block, {}));
    return fmt::format("{} = {}({})", reference(id), name_of(node), join(parts, ", "));
  }
  return fmt::format("{}: {} = {}{}({})", reference(id), to_string(node.type), node.strict ? "strict " : "",
                     name_of(node), join(parts, ", "));
}

std::string print(const Graph& graph, PrintOptions options) {
  constexpr std::string_view kRelations[] = {"==", "<=", "is 1 or"};
  const auto comment = [&](const Origin& origin) { return options.origins && origin ? "  # " + origin->label : ""; };
  std::string text = "graph {\n";
  for (const Requirement& requirement : graph.requirements()) {
    text += fmt::format("  require {} {} {}{}\n", to_string(requirement.left),
                        kRelations[static_cast<int>(requirement.relation)], to_string(requirement.right),
                        comment(requirement.origin));
  }
  for (int32_t index = 0; index < graph.size(); ++index) {
    text += "  " + print_node(graph, {index}) + comment(graph[{index}].origin) + "\n";
  }
  for (const Output& output : graph.outputs()) {
    text += fmt::format("  output {} = {}\n", quoted(output.name), reference(output.node));
  }
  return text + "}\n";
}

}  // namespace tenon
