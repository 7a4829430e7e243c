#include "reference/control.h"

#include <algorithm>

#include "ir/block.h"
#include "reference/interpreter.h"
#include "support/error.h"

namespace tenon::reference {
namespace {

using Tensors = std::vector<Tensor>;

/// Gives each of the node's symbols that is a size of `shape` its value in `extents`.
void take_sizes(const Node& node, std::span<const Size> shape, const Extents& extents, SymbolValues& symbols) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (std::ranges::count(node.control->symbols, shape[axis]) > 0) symbols[shape[axis].atom()->name] = extents[axis];
  }
}

void bind(const Node& node, const Tensor& values, SymbolValues& symbols) {
  for (int64_t position = 0; position < values.count(); ++position) {
    const int64_t value = values.at(position).to_integer();
    if (value < 0) throw Error(locate(node.origin, explain({value, Relation::at_most, 0, node.message})));
    symbols[node.control->symbols[position].atom()->name] = value;
  }
}

Tensors branch(const Graph& graph, NodeId id, std::span<const Tensor> operands, SymbolValues& symbols) {
  const Node& node = graph[id];
  const size_t chosen = operands[0].at(0).bits != 0 ? 0 : 1;
  const std::span<const NodeId> taken = block_operands(node, chosen);
  Tensors results = interpret(node.control->blocks[chosen],
                              operands.subspan(taken.data() - node.operands.data(), taken.size()), symbols);
  for (const NodeId result : results_of(graph, id))
    take_sizes(node, graph[result].shape(), results[graph[result].axis()].extents(), symbols);
  return results;
}

Tensor stack(const Tensors& items, DType dtype, Extents extents) {
  Tensor result = Tensor::allocate(dtype, std::move(extents));
  std::byte* next = result.mutable_data();
  for (const Tensor& item : items) next = std::copy_n(item.data(), item.bytes(), next);
  return result;
}

Tensors loop(const Graph& graph, NodeId id, std::span<const Tensor> operands, SymbolValues& symbols) {
  const Node& node = graph[id];
  const std::vector<NodeId> results = results_of(graph, id);
  const size_t carried = carried_count(node);
  for (const Size& symbol : node.control->symbols) symbols[symbol.atom()->name] = 0;
  int64_t& turn = symbols[node.control->symbols[0].atom()->name];
  Tensors values(operands.begin(), operands.end());
  std::vector<Tensors> stacks(results.size());
  for (const int64_t turns = evaluate(node.sizes, symbols)[0];; ++turn) {
    for (size_t position = 0; position < carried; ++position)
      take_sizes(node, graph[results[position]].shape(), values[position].extents(), symbols);
    if (turn >= turns || (has_condition(node) && values[0].at(0).bits == 0)) break;
    const Tensors outputs = interpret(node.control->blocks[0], values, symbols);
    std::copy_n(outputs.begin(), carried, values.begin());
    for (size_t position = carried; position < results.size(); ++position) {
      stacks[position].push_back(outputs[position]);
      take_sizes(node, std::span(graph[results[position]].shape()).subspan(1), outputs[position].extents(), symbols);
    }
  }
  values.resize(carried);
  for (size_t position = carried; position < results.size(); ++position) {
    const Type& type = graph[results[position]].type;
    values.push_back(stack(stacks[position], type.dtype, evaluate(type.shape, symbols)));
  }
  return values;
}

}  // namespace

Tensors follow_control(const Graph& graph, NodeId id, std::span<const Tensor> operands, SymbolValues& symbols) {
  if (graph[id].op == Op::branch) return branch(graph, id, operands, symbols);
  if (graph[id].op == Op::loop) return loop(graph, id, operands, symbols);
  bind(graph[id], operands[0], symbols);
  return {};
}

}  // namespace tenon::reference
