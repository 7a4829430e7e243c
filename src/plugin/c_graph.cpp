#include "plugin/c_graph.h"

namespace tenon {
namespace {

template <typename List>
int32_t count_of(const List& list) {
  return static_cast<int32_t>(list.size());
}

}  // namespace

GraphView::GraphView(const Graph& graph, Constants constants) {
  for (int32_t index = 0; index < graph.size(); ++index) nodes_.push_back(convert(graph[{index}], constants));
  for (const Input& input : graph.inputs()) inputs_.push_back(input.node.index);
  for (const Output& output : graph.outputs()) outputs_.push_back(output.node.index);
}

tenon_node GraphView::convert(const Node& node, Constants constants) {
  const bool combines = node.op == Op::reduce || node.op == Op::scan || node.op == Op::scatter || node.op == Op::sort;
  Parts& parts =
      parts_.emplace_back(Parts{.operation = name_of(node), .origin = node.origin, .integers = node.integers});
  if (combines) {
    parts.operation = name_of(node.op);
    parts.function = traits(node.function).name;
  }
  for (const NodeId operand : node.operands) parts.operands.push_back(operand.index);
  for (const Size& size : node.sizes) parts.sizes.push_back(handles_.number_of(size));
  for (const std::string& note : hints_of(parts.origin).notes) parts.hints.push_back(note.c_str());
  tenon_tensor value = handles_.view_of(node.type);
  if (node.op == Op::constant && constants == Constants::shown) {
    parts.tensor = node.tensor.clone();
    value.data = parts.tensor.data();
  }
  return {.operation = parts.operation.c_str(),
          .value = value,
          .operand_count = count_of(parts.operands),
          .operands = parts.operands.data(),
          .function = parts.function.c_str(),
          .integer_count = count_of(parts.integers),
          .integers = parts.integers.data(),
          .size_count = count_of(parts.sizes),
          .sizes = parts.sizes.data(),
          .scalar = node.scalar.to_double(),
          .is_strict = node.strict ? 1 : 0,
          .source = parts.origin ? parts.origin->label.c_str() : "",
          .hint_count = count_of(parts.hints),
          .hints = parts.hints.data()};
}

tenon_graph GraphView::with_nodes(const std::vector<tenon_node>& nodes) const {
  return {count_of(nodes), nodes.data(), count_of(outputs_), outputs_.data()};
}

void GraphView::visit_run(std::span<const Tensor> inputs, std::span<const int64_t> values,
                          const std::function<void(const tenon_graph&)>& visit) const {
  std::vector<tenon_node> nodes = nodes_;
  std::deque<std::vector<int64_t>> sizes;
  for (tenon_node& node : nodes) {
    for (int64_t& size : std::span(node.value.shape, node.value.rank)) size = SizeHandles::value_of(size, values);
    if (node.size_count == 0) continue;
    for (int64_t& size : sizes.emplace_back(node.sizes, node.sizes + node.size_count))
      size = SizeHandles::value_of(size, values);
    node.sizes = sizes.back().data();
  }
  std::vector<Tensor> held;
  for (size_t position = 0; position < inputs.size(); ++position)
    nodes[inputs_[position]].value.data = held.emplace_back(aligned(inputs[position])).data();
  visit(with_nodes(nodes));
}

}  // namespace tenon
