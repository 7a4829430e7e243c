#include "plan/rows.h"

#include <algorithm>

namespace tenon {

bool is_row_reduction(const Node& node) { return node.op == Op::reduce && node.axis() == node.type.rank() - 1; }

bool keeps_rows(const Graph& graph, const Node& node, size_t position) {
  const Shape& from = graph.operand(node, position).shape();
  const Shape& to = node.shape();
  if (to.empty() || from.size() != to.size() || !std::equal(to.begin(), to.end() - 1, from.begin())) return false;
  switch (node.op) {
    case Op::map:
    case Op::check:
    case Op::pad:
    case Op::broadcast: return true;
    case Op::gather: return position > 0;
    case Op::reduce:
    case Op::concat: return node.axis() == node.type.rank() - 1;
    case Op::slice:
      return std::all_of(node.sizes.begin(), node.sizes.end() - 1, [](const Size& start) { return start == 0; }) &&
             std::all_of(node.integers.begin(), node.integers.end() - 1, [](int64_t step) { return step == 1; });
    default: return false;
  }
}

int cost_of(const Node& node) {
  switch (node.op) {
    case Op::map: return traits(node.function).cost;
    case Op::pad:
    case Op::concat:
    case Op::gather: return 4;
    case Op::reduce:
    case Op::contract: return 100;
    default: return 0;
  }
}

}  // namespace tenon
