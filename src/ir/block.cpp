#include "ir/block.h"

#include <algorithm>

#include "support/error.h"

namespace tenon {

Graph failing_block(const Graph& block, const std::string& message) {
  Graph result;
  for (const Input& input : block.inputs()) result.add_input(input.name, block[input.node].type);
  const NodeId negative =
      result.add({.op = Op::fill, .type = {DType::i64, {1}}, .scalar = Scalar::of_integer(DType::i64, -1)});
  const Control never{.symbols = {Size::symbol(kBoundMark + std::string("0"))}};
  result.add({.op = Op::bind, .operands = {negative}, .control = std::make_shared<Control>(never), .message = message});
  for (const Output& output : block.outputs()) {
    const Type& type = block[output.node].type;
    const DType dtype = part_type(type.dtype);
    const Shape empty(type.rank() + (is_complex(type.dtype) ? 1 : 0), 0);
    result.add_output(output.name, result.add({.op = Op::fill, .type = {dtype, empty}, .scalar = {dtype, 0}}));
  }
  return result;
}

Node with_blocks(Node node, const std::function<Graph(const Graph&)>& change) {
  if (!node.control || node.control->blocks.empty()) return node;
  Control control{.symbols = node.control->symbols};
  for (const Graph& block : node.control->blocks) {
    try {
      control.blocks.push_back(change(block));
    } catch (const Error& error) {
      control.blocks.push_back(failing_block(block, error.what()));
    }
  }
  node.control = std::make_shared<const Control>(std::move(control));
  return node;
}

bool has_blocks(const Graph& graph) {
  for (int32_t index = 0; index < graph.size(); ++index) {
    if (graph[{index}].op == Op::branch || graph[{index}].op == Op::loop) return true;
  }
  return false;
}

std::span<const NodeId> block_operands(const Node& node, size_t block) {
  size_t first = node.op == Op::branch ? 1 : 0;
  for (size_t earlier = 0; earlier < block; ++earlier) first += node.control->blocks[earlier].inputs().size();
  return std::span(node.operands).subspan(first, node.control->blocks[block].inputs().size());
}

int64_t latest_symbol(const Size& size) {
  int64_t latest = 0;
  any_atom(size, [&](const Atom& atom) {
    if (atom.kind == Atom::Kind::symbol && atom.name.starts_with(kBoundMark))
      latest = std::max<int64_t>(latest, std::stoll(atom.name.substr(1)));
    return false;
  });
  return latest;
}

}  // namespace tenon
