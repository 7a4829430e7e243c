#include "plan/attention.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "ir/index_map.h"

namespace tenon {
namespace {

constexpr int64_t kMostSharedHeads = 128;
constexpr int kMostVisits = 256;

/// Whether the elements of `id` at `position` may differ as the index `moving` does.
bool may_vary(const Graph& graph, NodeId id, const Position& position, const Size& moving) {
  const auto moves = [&](const Size& coordinate) {
    return any_atom(coordinate, [&](const Atom& atom) { return atom.hash == moving.atom()->hash; });
  };
  std::vector<std::pair<NodeId, Position>> waiting = {{id, position}};
  for (int visits = 0; !waiting.empty(); ++visits) {
    const Node& node = graph[waiting.back().first];
    const Position place = std::move(waiting.back().second);
    waiting.pop_back();
    if (node.op == Op::fill || node.op == Op::size || std::ranges::none_of(place, moves)) continue;
    if (visits == kMostVisits || !(node.is_view() || node.op == Op::map)) return true;
    for (const NodeId operand : node.operands)
      waiting.emplace_back(operand, node.is_view() ? source_position(node, graph[operand].shape(), place) : place);
  }
  return false;
}

}  // namespace

int64_t shared_heads(const Graph& graph, const Node& attention) {
  if (attention.type.rank() < 3) return 1;
  const Size& heads = attention.shape().end()[-3];
  for (int64_t count = std::min(heads.constant().value_or(kMostSharedHeads), kMostSharedHeads); count > 1; --count) {
    if (mod(heads, count) != 0) continue;
    const Size member = Size::index("$member", count);
    const auto is_shared = [&](NodeId operand) {
      Position position;
      for (const Size& size : graph[operand].shape())
        position.push_back(Size::index("$axis" + std::to_string(position.size()), size));
      position.end()[-3] = Size::index("$group", floor_div(heads, count)) * count + member;
      return !may_vary(graph, operand, position, member);
    };
    if (is_shared(attention.operands[1]) && is_shared(attention.operands[2])) return count;
  }
  return 1;
}

}  // namespace tenon
