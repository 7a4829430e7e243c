// Layout selection. A convolution computes with channels last, between two transposes. This pass moves each transpose
// after whatever reads it, so that the one after a convolution cancels the one before the next, and all that lies
// between them is stored with channels last too.
#include <algorithm>
#include <numeric>
#include <utility>

#include "ir/rewrite.h"
#include "opt/canonical.h"
#include "opt/passes.h"

namespace tenon {
namespace {

/// For each axis as the model has it, its place in memory.
using Order = std::vector<int64_t>;

template <typename T>
std::vector<T> as_stored(const std::vector<T>& by_axis, const Order& order) {
  std::vector<T> stored = by_axis;
  for (size_t axis = 0; axis < by_axis.size(); ++axis) stored[order[axis]] = by_axis[axis];
  return stored;
}

Order inverse_of(const Order& order) {
  Order axes(order.size());
  std::iota(axes.begin(), axes.end(), 0);
  return as_stored(axes, order);
}

/// The order that sorts axes by `places`, and those with equal places as they stand.
Order ranked(const Order& places) {
  Order axes(places.size());
  std::iota(axes.begin(), axes.end(), 0);
  std::ranges::sort(axes, {}, [&](int64_t axis) { return std::pair(places[axis], axis); });
  return inverse_of(axes);
}

bool moves_last_axis(const Node& node) {
  return node.op == Op::transpose && node.integers.back() != node.type.rank() - 1;
}

/// The order in which `to` lies in memory if `from` lies in `order`, unless the reshape joins axes that lie apart.
std::optional<Order> order_after_reshape(const Shape& from, const Order& order, const Shape& to) {
  const Shape stored = as_stored(from, order);
  const auto is_one = [](const Size& size) { return size == 1; };
  Order places;
  Size read = 1;
  Size written = 1;
  size_t source = 0;
  int64_t group = -1;
  int64_t last = -1;
  for (int64_t axis = 0; axis < to.size(); ++axis) {
    const bool starts_group = read == written;
    written = written * to[axis];
    for (bool first = starts_group;
         read != written && source < from.size() && floor_div(read, written) * written != read; ++source) {
      if (is_one(from[source])) continue;
      if (std::exchange(first, false)) {
        group = order[source];
      } else if (order[source] < last ||
                 !std::all_of(stored.begin() + last + 1, stored.begin() + order[source], is_one)) {
        return std::nullopt;
      }
      last = order[source];
      read = read * from[source];
    }
    places.push_back(is_one(to[axis]) ? -1 : group);
  }
  if (read != written || read != product(from)) return std::nullopt;
  return ranked(places);
}

/// Whether the node is the transposed patches of a convolution, which the gradient of its weights multiplies.
bool transposes_patches(const Graph& graph, const Node& node) {
  if (node.op != Op::transpose || graph.operand(node).op != Op::reshape) return false;
  const Node* source = &node;
  while (source->is_view() && source->op != Op::window) source = &graph.operand(*source);
  return source->op == Op::window;
}

/// For each node, whether it only arranges an operand for a product or a call. Its order has then been chosen.
std::vector<bool> arranging_nodes(const Graph& graph) {
  std::vector<bool> arranges(graph.size());
  for (int32_t index = graph.size(); index-- > 0;) {
    const Node& node = graph[{index}];
    if (node.op != Op::contract && node.op != Op::call && !arranges[index]) continue;
    for (const NodeId id : node.operands) {
      if ((graph[id].is_view() || graph[id].op == Op::pad) && !moves_last_axis(graph[id])) arranges[id.index] = true;
      if (node.op == Op::contract && transposes_patches(graph, graph[id])) arranges[id.index] = true;
    }
  }
  return arranges;
}

class Sinker {
 public:
  explicit Sinker(Graph& graph) : graph_(graph) {}

  NodeId add(const Node& node) {
    const Node* transposed = node.op == Op::map ? repeated_transposition(node) : leading_transposition(node);
    if (transposed == nullptr || node.strict || product(node.shape()) == 0) return add_canonical(graph_, node);

    const Order& order = transposed->integers;
    Node stored = node;
    const std::optional<Order> result = restate(stored, order);
    if (!result) return add_canonical(graph_, node);
    for (size_t position = 0; position < node.operands.size(); ++position) {
      const bool holds_indices = node.op == Op::gather && position > 0;
      stored.operands[position] = permute(node.operands[position], inverse_of(holds_indices ? *result : order));
    }
    stored.type.shape = as_stored(node.shape(), *result);
    return permute(add_canonical(graph_, std::move(stored)), *result);
  }

 private:
  const Node* leading_transposition(const Node& node) const {
    const auto found = std::ranges::find_if(node.operands, [&](NodeId id) { return moves_last_axis(graph_[id]); });
    const bool leads = found != node.operands.end() && (found == node.operands.begin() || node.op == Op::concat);
    return leads ? &graph_[*found] : nullptr;
  }

  /// For a map of broadcasts, the transposition under one if the others repeat constants. Canonical form moves the
  /// rest.
  const Node* repeated_transposition(const Node& map) const {
    const Node* found = nullptr;
    for (const NodeId id : map.operands) {
      if (graph_[id].op != Op::broadcast) return nullptr;
      const Node& source = graph_.operand(graph_[id]);
      if (source.op == Op::constant) continue;
      if (found != nullptr || !moves_last_axis(source)) return nullptr;
      found = &source;
    }
    return found;
  }

  NodeId permute(NodeId x, const Order& order) {
    const Type type{graph_[x].type.dtype, as_stored(graph_[x].shape(), inverse_of(order))};
    return add_canonical(graph_, {.op = Op::transpose, .type = type, .operands = {x}, .integers = order});
  }

  /// Restates the attributes of `node` for operands as they lie in memory, and gives the order of its result.
  std::optional<Order> restate(Node& node, Order order) const {
    const int64_t innermost = std::ssize(order) - 1;
    switch (node.op) {
      case Op::map: return order;
      case Op::pad:
      case Op::slice:
        node.integers = as_stored(node.integers, order);
        node.sizes = as_stored(node.sizes, order);
        return order;
      case Op::concat:
        if (order[node.axis()] != innermost && !all_lie_in(node, order)) return std::nullopt;
        [[fallthrough]];
      case Op::reduce:
      case Op::scan: node.integers[0] = order[node.axis()]; return order;
      case Op::window: {
        const int axis = node.axis();
        const int64_t place = node.integers[0] = order[axis];
        for (int64_t& other : order) other += other > place ? 1 : 0;
        order.insert(order.begin() + axis + 1, place + 1);
        return order;
      }
      case Op::gather: return restate_gather(node, order);
      case Op::reshape: return order_after_reshape(graph_.operand(node).shape(), order, node.shape());
      default: return std::nullopt;
    }
  }

  /// The axes of the indices take the place of the axis that they index, which must not be the innermost.
  static std::optional<Order> restate_gather(Node& node, const Order& order) {
    const auto indexed = std::ranges::find(node.integers, kIndexed);
    if (node.operands.size() != 2 || order[indexed - node.integers.begin()] == std::ssize(order) - 1)
      return std::nullopt;
    Order places(node.shape().size(), order[indexed - node.integers.begin()]);
    for (size_t axis = 0; axis < order.size(); ++axis) {
      if (node.integers[axis] != kIndexed) places[node.integers[axis]] = order[axis];
    }
    Order result = ranked(places);
    for (int64_t& followed : node.integers) followed = followed == kIndexed ? kIndexed : result[followed];
    node.integers = as_stored(node.integers, order);
    return result;
  }

  bool all_lie_in(const Node& node, const Order& order) const {
    return std::ranges::all_of(node.operands, [&](NodeId id) {
      const Node& part = graph_[id];
      return part.op == Op::fill || part.op == Op::broadcast || (part.op == Op::transpose && part.integers == order);
    });
  }

  Graph& graph_;
};

}  // namespace

Graph choose_layouts(const Graph& graph) {
  const std::vector<bool> arranges = arranging_nodes(graph);
  return rewrite(graph, [&](Rewriting& rewriting, NodeId id) {
    return arranges[id.index] ? add_canonical(rewriting.to, rewriting.carry(id))
                              : Sinker(rewriting.to).add(rewriting.carry(id));
  });
}

}  // namespace tenon
