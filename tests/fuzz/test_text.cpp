#include <fmt/format.h>

#include <algorithm>

#include "fuzz/reducer.h"
#include "support/text.h"

namespace tenon::test {
namespace {

std::string text_of(const Size& size);

std::string text_of(const AtomRef& atom) {
  if (atom->kind == Atom::Kind::symbol) return fmt::format("Size::symbol(\"{}\")", atom->name);
  constexpr std::string_view kMakers[] = {"", "", "floor_div", "min", "max", "broadcast_size"};
  std::string text = text_of(atom->operands[0]);
  for (const Size& operand : std::span(atom->operands).subspan(1))
    text = fmt::format("{}({}, {})", kMakers[static_cast<int>(atom->kind)], text, text_of(operand));
  return text;
}

std::string text_of(const Size& size) {
  std::vector<std::string> parts;
  for (const Term& term : size.terms()) {
    const std::string factors = join(term.factors, " * ", [](const AtomRef& atom) { return text_of(atom); });
    parts.push_back(term.coefficient == 1 ? factors : fmt::format("{} * {}", term.coefficient, factors));
  }
  if (parts.empty() || size.offset() != 0) parts.push_back(std::to_string(size.offset()));
  return join(parts, " + ");
}

std::string text_of(const Shape& sizes) {
  return "{" + join(sizes, ", ", [](const Size& size) { return text_of(size); }) + "}";
}

std::string text_of(DType dtype) {
  return fmt::format("DType::{}", dtype == DType::boolean ? "boolean" : name_of(dtype));
}

std::string text_of(const Type& type) { return fmt::format("{{{}, {}}}", text_of(type.dtype), text_of(type.shape)); }

std::string text_of(Function function) {
  const bool is_bitwise = function >= Function::bit_and && function <= Function::bit_not;
  return fmt::format("Function::{}{}", is_bitwise ? "bit_" : "", traits(function).name);
}

std::string text_of(const Tensor& tensor) {
  std::vector<uint64_t> bits(tensor.count());
  for (int64_t at = 0; at < tensor.count(); ++at) bits[at] = tensor.at(at).bits;
  size_t period = 1;
  while (period < bits.size() && !std::equal(bits.begin() + period, bits.end(), bits.begin())) ++period;
  bits.resize(period);
  return fmt::format("cycled({}, {{{}}}, {{{:#x}}})", text_of(tensor.dtype()), fmt::join(tensor.extents(), ", "),
                     fmt::join(bits, ", "));
}

std::string statements_of(const Graph& graph);

std::string text_of(const Node& node) {
  std::string text = fmt::format(".op = Op::{}, .type = {}", name_of(node.op), text_of(node.type));
  const auto id_text = [](NodeId id) { return fmt::format("n{}", id.index); };
  if (!node.operands.empty()) text += fmt::format(", .operands = {{{}}}", join(node.operands, ", ", id_text));
  if (node.op == Op::map || node.function != Function::add) text += ", .function = " + text_of(node.function);
  if (node.op == Op::call) text += fmt::format(", .composite = Composite::{}", name_of(node.composite));
  if (!node.integers.empty()) text += fmt::format(", .integers = {{{}}}", fmt::join(node.integers, ", "));
  if (!node.sizes.empty()) text += ", .sizes = " + text_of(node.sizes);
  if (node.scalar != Scalar())
    text += fmt::format(", .scalar = {{{}, {:#x}}}", text_of(node.scalar.dtype), node.scalar.bits);
  if (node.op == Op::constant) text += ", .tensor = " + text_of(node.tensor);
  if (node.body)
    text +=
        fmt::format(", .body = [] {{\n{}  return std::make_shared<Graph>(graph);\n  }}()", statements_of(*node.body));
  return node.strict ? text + ", .strict = true" : text;
}

std::string statements_of(const Graph& graph) {
  std::string text = "  Graph graph;\n";
  for (int32_t index = 0; index < graph.size(); ++index) {
    const Node& node = graph[{index}];
    const bool is_used =
        std::ranges::count(graph.outputs(), NodeId{index}, &Output::node) > 0 || !users_of(graph)[index].empty();
    text += is_used ? fmt::format("  const NodeId n{} = ", index) : "  ";
    text += node.op == Op::input ? fmt::format("graph.add_input(\"x{}\", {});\n", node.axis(), text_of(node.type))
                                 : fmt::format("graph.add({{{}}});\n", text_of(node));
  }
  for (const Output& output : graph.outputs())
    text += fmt::format("  graph.add_output(\"{}\", n{});\n", output.name, output.node.index);
  return text;
}

std::string text_of(const Trial& trial) {
  const auto pair_text = [](const auto& symbol) { return fmt::format("{{\"{}\", {}}}", symbol.first, symbol.second); };
  return fmt::format("{{{{{}}}, {{{}}}}}", join(trial.inputs, ", ", [](const Tensor& x) { return text_of(x); }),
                     join(trial.symbols, ", ", pair_text));
}

}  // namespace

std::string test_text(const std::string& name, const RandomGraph& made) {
  return fmt::format("TEST(Reduced, {}) {{\n{}  EXPECT_EQ(judge({{graph, {{{}}}}}).fault, \"\");\n}}\n", name,
                     statements_of(made.graph),
                     join(made.trials, ", ", [](const Trial& trial) { return "Trial" + text_of(trial); }));
}

}  // namespace tenon::test
