#include "backend/cpu/row_reader.h"

#include "plan/rows.h"

namespace tenon::cpu {

using namespace kernel;

RowReader::RowReader(Builder& k, const Graph& graph, NodeId id, const Size& row, int lanes)
    : k_(k),
      graph_(graph),
      id_(id),
      start_(unflatten(row, Shape(graph[id].shape().begin(), graph[id].shape().end() - 1))) {
  for (int32_t index = 0; index <= id.index; ++index) {
    const Node& node = graph[{index}];
    if (!is_row_reduction(node)) continue;
    const Reg total = reduce_row(k, node.function, node.type.dtype, graph.operand(node).shape().back(), lanes,
                                 [&](const Lanes& at) { return read(node.operands[0], at); });
    totals_[{index}] = [total](const Access&, const Position&) { return total; };
  }
}

Reg RowReader::read(NodeId id, const Lanes& at) const {
  Position position = start_;
  position.push_back(at.position);
  return k_.splat(Body(k_, graph_, at, totals_).evaluate(id, position), at.count);
}

}  // namespace tenon::cpu
