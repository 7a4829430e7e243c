// Keeping quantised weights in their own bits: each becomes parts in strips, which products and lookups read directly.
#include <algorithm>
#include <map>

#include "ir/rewrite.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/prepared.h"
#include "ops/strips.h"
#include "opt/passes.h"
#include "opt/weight_storage.h"

namespace tenon {
namespace {

/// The nodes that maps alone lead to from `id`.
std::set<NodeId> maps_after(const Graph& graph, const std::vector<std::vector<NodeId>>& users, NodeId id) {
  constexpr size_t kMostMaps = 64;
  std::set<NodeId> reached = {id};
  for (auto next = reached.begin(); next != reached.end() && reached.size() < kMostMaps; ++next) {
    for (const NodeId user : users[next->index]) {
      if (graph[user].op == Op::map) reached.insert(user);
    }
  }
  return reached;
}

class Lowering {
 public:
  explicit Lowering(const Graph& graph) : graph_(graph), users_(users_of(graph)), constant_(constant_nodes(graph)) {}

  Graph run() {
    return rewrite(graph_, [&](Rewriting& rewriting, NodeId id) {
      const Node node = rewriting.carry(id);
      Graph& to = rewriting.to;
      if (const std::optional<NodeId> matrix = multiplied_matrix(id)) {
        if (!products_.contains(id)) multiply({&to, node.operands[0]}, family_of(id));
        return products_.at(id).id;
      }
      if (const std::optional<NodeId> matrix =
              takes_rows(graph_, graph_[id]) ? matrix_under(graph_[id].operands[0], false) : std::nullopt) {
        const Value rows = take_rows(*matrix, squeeze(slice({&to, node.operands[1]}, -1, {0, 1}), -1));
        return slice(rows, -1, {.count = node.shape().back()}).id;
      }
      if (!is_stripped(id)) return to.add(node);
      return take_from_strips(format_of(node), parts(to, id), iota(to, {node.shape()[0]}, 0)).id;
    });
  }

 private:
  bool is_stripped(NodeId id) const {
    if (!graph_[id].is(Composite::dequantize) || !constant_[id.index]) return false;
    Graph types;
    std::vector<Value> operands;
    for (const NodeId operand : graph_[id].operands) operands.push_back(input(types, "", graph_[operand].type));
    return fits_strips(matrix_of(graph_[id], operands));
  }

  /// The quantised matrix that `id` is, or with `transposed` is the transpose of. Its rows may be cut short.
  std::optional<NodeId> matrix_under(NodeId id, bool transposed) const {
    const auto changes_nothing = [&](const Node& node) {
      return node.op == Op::reshape && graph_.operand(node).type == node.type;
    };
    for (; graph_[id].op == Op::transpose || changes_nothing(graph_[id]); id = graph_[id].operands[0])
      transposed ^= graph_[id].op == Op::transpose && graph_[id].integers[0] != 0;
    if (const Node& node = graph_[id]; node.op == Op::slice && node.sizes == Shape{0, 0} &&
                                       node.integers == Extents{1, 1} &&
                                       node.shape()[0] == graph_.operand(node).shape()[0])
      id = node.operands[0];
    return !transposed && is_stripped(id) ? std::optional(id) : std::nullopt;
  }

  std::optional<NodeId> multiplied_matrix(NodeId id) const {
    const Node& node = graph_[id];
    return node.op == Op::contract && !node.strict ? matrix_under(node.operands[1], true) : std::nullopt;
  }

  const std::vector<Value>& parts(Graph& to, NodeId matrix) {
    std::vector<Value>& prepared = parts_[matrix];
    if (!prepared.empty()) return prepared;
    Recipe recipe(graph_);
    std::vector<Value> operands;
    for (const NodeId operand : graph_[matrix].operands) operands.push_back(recipe.copy(operand));
    for (const auto& [rows, unit] : parts_of(matrix_of(graph_[matrix], operands)))
      prepared.push_back(recipe.prepare(to, rows, unit));
    return prepared;
  }

  Value take_rows(NodeId matrix, Value ids) {
    // Taking from a list of the row numbers checks the ids as any other lookup does.
    const Value rows = take(iota(*ids.graph, {graph_[matrix].shape()[0]}, 0), ids, 0);
    return take_from_strips(format_of(graph_[matrix]), parts(*ids.graph, matrix), rows);
  }

  bool have_one_format(NodeId first, NodeId second) const {
    const auto alike = [&](NodeId one, NodeId other) {
      return graph_[one].type.dtype == graph_[other].type.dtype && graph_[one].shape()[1] == graph_[other].shape()[1];
    };
    return graph_[first].integers == graph_[second].integers &&
           std::ranges::equal(graph_[first].operands, graph_[second].operands, alike);
  }

  /// The products of the same operand that can run as one with `id`. Those that meet it element by element, as a gate
  /// does, stay apart, and share a kernel in another way.
  std::vector<NodeId> family_of(NodeId id) const {
    std::vector<NodeId> family = {id};
    const std::set<NodeId> after = maps_after(graph_, users_, id);
    const auto is_alone = [&](NodeId product) { return users_[multiplied_matrix(product)->index].size() == 1; };
    for (const NodeId user : users_[graph_[id].operands[0].index]) {
      const std::optional<NodeId> matrix =
          id < user && !products_.contains(user) ? multiplied_matrix(user) : std::nullopt;
      if (!matrix || !have_one_format(*multiplied_matrix(id), *matrix) || !is_alone(id) || !is_alone(user)) continue;
      if (std::ranges::none_of(maps_after(graph_, users_, user), [&](NodeId node) { return after.contains(node); }))
        family.push_back(user);
    }
    return family;
  }

  void multiply(Value x, const std::vector<NodeId>& family) {
    std::vector<std::vector<Value>> pieces;
    Shape starts;
    Size rows = 0;
    for (const NodeId id : family) {
      const std::vector<Value>& own = parts(*x.graph, *multiplied_matrix(id));
      pieces.resize(own.size());
      for (size_t part = 0; part < own.size(); ++part) pieces[part].push_back(own[part]);
      starts.push_back(round_up(rows, kStripWidth));
      rows = starts.back() + graph_[id].shape().back();
    }
    std::vector<Value> joined;
    for (const std::vector<Value>& piece : pieces) joined.push_back(concat(piece, 0));
    const Node& first = graph_[*multiplied_matrix(family[0])];
    Shape after(x.rank(), 0);
    after.back() = first.shape()[1] - x.size(-1);
    const Value all =
        quantized_contract(pad(x, Shape(x.rank(), 0), after, {x.dtype(), 0}), format_of(first), joined, rows);
    for (size_t member = 0; member < family.size(); ++member)
      products_[family[member]] = slice(all, -1, {starts[member], graph_[family[member]].shape().back()});
  }

  const Graph& graph_;
  std::vector<std::vector<NodeId>> users_;
  std::vector<bool> constant_;
  std::map<NodeId, std::vector<Value>> parts_;
  std::map<NodeId, Value> products_;
};

}  // namespace

bool takes_rows(const Graph& graph, const Node& node) {
  if (node.op != Op::gather || node.integers != Extents{kIndexed, node.type.rank() - 1}) return false;
  const Node& indices = graph.operand(node, 1);
  return indices.op == Op::broadcast && graph.operand(indices).shape().back() == 1 &&
         node.shape().back() == graph.operand(node).shape()[1];
}

Graph lower_quantized(Graph graph) {
  for (int32_t index = 0; index < graph.size(); ++index) {
    if (graph[{index}].is(Composite::dequantize))
      return eliminate_dead_code(Lowering(eliminate_common_subexpressions(sink_constants(graph))).run());
  }
  return graph;
}

}  // namespace tenon
