#include "plan/epilogue.h"

#include <algorithm>
#include <set>
#include "ops/strips.h"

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
                                  NodeId end, const std::vector<bool>& stored, const std::vector<bool>& taken) {
  // Attention's heads are merged next, which costs nothing if they are stored that way. Other views are left to
  // readers.
  const bool ends_in_transpose = graph[anchor].is(Composite::attention);
  std::vector<NodeId> run = {anchor};
  size_t complete = 1;
  size_t narrow = 0;  // Up to the last value of bytes that alone lets the others out.
  std::set<NodeId> waiting;
  while (!stored[run.back().index] && run.size() < kLongestEpilogue) {
    waiting.insert(users[run.back().index].begin(), users[run.back().index].end());
    if (waiting.empty() || !(*waiting.begin() < end)) break;
    const NodeId next = waiting.extract(waiting.begin()).value();
    const Node& node = graph[next];
    const bool sole_exit = waiting.empty();
    if (sole_exit && pads_in_place(graph, node) && !taken[next.index]) {
      run.push_back(next);
      return run;
    }
    const bool follows = node.op == Op::map || node.op == Op::reshape || (sole_exit && keeps_last_axis(node));
    // Another epilogue reads the result, and can widen it as it does.
    if (taken[next.index] && narrow > 0) complete = narrow;
    if (!follows || taken[next.index]) break;
    run.push_back(next);
    if (sole_exit && (node.op == Op::map || stored[next.index] || (node.op == Op::transpose && ends_in_transpose))) {
      complete = run.size();
      if (size_of(node.type.dtype) == 1) narrow = complete;
    }
  }
  run.resize(complete);
  return run;
}

std::vector<NodeId> joined_sibling(const Graph& graph, const std::vector<std::vector<NodeId>>& users,
                                   const std::vector<NodeId>& run, const std::vector<bool>& stored,
                                   const std::vector<bool>& taken) {
  const Node& anchor = graph[run[0]];
  if (!anchor.is(Composite::quantized_contract)) return {};
  const auto is_map = [&](NodeId id) { return graph[id].op == Op::map; };
  const std::set<NodeId> maps(run.begin() + 1, std::find_if_not(run.begin() + 1, run.end(), is_map));
  for (const NodeId sibling : users[anchor.operands[0].index]) {
    if (!graph[sibling].is(Composite::quantized_contract) || graph[sibling].type != anchor.type ||
        format_of(graph[sibling]).is_exact != format_of(anchor).is_exact)
      continue;
    std::set<NodeId> reached = {sibling};
    bool joins = true;
    for (auto next = reached.begin(); joins && next != reached.end(); ++next) {
      joins = !stored[next->index] && !taken[next->index] && (*next == sibling || is_map(*next)) &&
              reached.size() < kLongestEpilogue;
      for (const NodeId user : users[next->index]) {
        if (!maps.contains(user)) reached.insert(user);
      }
    }
    if (joins) return {reached.begin(), reached.end()};
  }
  return {};
}

}  // namespace tenon
