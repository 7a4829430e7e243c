#include "plan/epilogue.h"

#include <set>

namespace tenon {
namespace {

constexpr size_t kLongestEpilogue = 64;

bool keeps_last_axis(const Node& node) {
  return node.op == Op::transpose && node.integers.back() == node.type.rank() - 1;
}

/// Whether the node is padding, in whose middle its operand can be written.
bool pads_in_place(const Graph& graph, const Node& node) {
  return node.op == Op::pad && product(graph.operand(node).shape()) != 0;
}

}  // namespace

std::vector<NodeId> find_epilogue(const Graph& graph, const std::vector<std::vector<NodeId>>& users, NodeId anchor,
                                  const std::vector<bool>& stored, const std::vector<bool>& taken) {
  // Attention's heads are merged next, which costs nothing if they are stored that way. Other views are left to
  // readers.
  const bool ends_in_transpose = graph[anchor].is(Composite::attention);
  std::vector<NodeId> run = {anchor};
  size_t complete = 1;
  std::set<NodeId> waiting;
  while (!stored[run.back().index] && run.size() < kLongestEpilogue) {
    waiting.insert(users[run.back().index].begin(), users[run.back().index].end());
    if (waiting.empty()) break;
    const NodeId next = waiting.extract(waiting.begin()).value();
    const Node& node = graph[next];
    const bool sole_exit = waiting.empty();
    if (sole_exit && pads_in_place(graph, node) && !taken[next.index]) {
      run.push_back(next);
      return run;
    }
    const bool follows = node.op == Op::map || node.op == Op::reshape || (sole_exit && keeps_last_axis(node));
    if (!follows || taken[next.index]) break;
    run.push_back(next);
    if (sole_exit && (node.op == Op::map || (node.op == Op::transpose && (ends_in_transpose || stored[next.index])))) {
      complete = run.size();
    }
  }
  run.resize(complete);
  return run;
}

}  // namespace tenon
