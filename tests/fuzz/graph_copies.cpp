#include "fuzz/graph_copies.h"

#include "ir/rewrite.h"

namespace tenon::test {

Graph with_nodes(const Graph& graph, const std::function<Node(Node node, NodeId id)>& change) {
  Graph result;
  for (int32_t index = 0; index < graph.size(); ++index) {
    Node node = change(graph[{index}], {index});
    if (node.op == Op::input) {
      result.add_input("x" + std::to_string(result.inputs().size()), node.type);
    } else {
      result.add(std::move(node));
    }
  }
  for (const Output& output : graph.outputs()) result.add_output(output.name, output.node);
  return result;
}

Graph with_sizes(const Graph& graph, const SymbolValues& symbols) {
  const Substitution value_of = [&](const Atom& atom) -> std::optional<Size> {
    const auto found = symbols.find(atom.name);
    return found != symbols.end() ? std::optional<Size>(found->second) : std::nullopt;
  };
  return with_nodes(graph, [&](Node node, NodeId) { return substitute(std::move(node), value_of); });
}

Tensor in_f64(const Tensor& tensor) {
  if (!is_float(tensor.dtype())) return tensor;
  Tensor wide = Tensor::allocate(DType::f64, tensor.extents());
  for (int64_t at = 0; at < wide.count(); ++at) wide.set(at, Scalar::of(DType::f64, tensor.at(at).to_double()));
  return wide;
}

Graph in_f64(const Graph& graph) {
  return with_nodes(graph, [](Node node, NodeId) {
    if (is_float(node.type.dtype)) node.type.dtype = DType::f64;
    if (is_float(node.scalar.dtype)) node.scalar = Scalar::of(DType::f64, node.scalar.to_double());
    if (node.op == Op::constant) node.tensor = in_f64(node.tensor);
    if (node.body) node.body = std::make_shared<Graph>(in_f64(*node.body));
    return node;
  });
}

Tensor cycled(DType dtype, const Extents& extents, const std::vector<uint64_t>& pattern) {
  Tensor tensor = Tensor::allocate(dtype, extents);
  for (int64_t at = 0; at < tensor.count(); ++at) tensor.set(at, {dtype, pattern[at % pattern.size()]});
  return tensor;
}

}  // namespace tenon::test
