// Moving what is done to each part of a merged product, such as adding a bias and rounding, into its epilogue.
#include <algorithm>
#include <map>
#include <utility>

#include "ir/rewrite.h"
#include "ops/movement.h"
#include "opt/gpu_passes.h"
#include "reference/interpreter.h"

namespace tenon {
namespace {

using Parts = std::vector<NodeId>;

class Merger {
 public:
  explicit Merger(const Graph& graph) : graph_(graph), users_(users_of(graph)) {}

  Graph run() {
    return rewrite(graph_, [&](Rewriting& rewriting, NodeId id) {
      if (merged_.contains(id)) return merged_.at(id);
      const NodeId carried = rewriting.to.add(rewriting.carry(id));
      if (graph_[id].is(Composite::packed_contract) && is_cut_into_columns(id))
        merge({&rewriting.to, carried}, users_[id.index]);
      return carried;
    });
  }

 private:
  /// Whether the readers of `id` are slices that take its columns in turn.
  bool is_cut_into_columns(NodeId id) const {
    Shape start(graph_[id].type.rank(), 0);
    for (const NodeId user : users_[id.index]) {
      const Node& part = graph_[user];
      if (part.op != Op::slice || part.sizes != start || std::ranges::count(part.integers, 1) != start.size() ||
          !std::equal(part.shape().begin(), part.shape().end() - 1, graph_[id].shape().begin()))
        return false;
      start.back() = start.back() + part.shape().back();
    }
    return start.back() == graph_[id].shape().back();
  }

  /// The constant row that `id` repeats, if it does.
  const Tensor* row_of(NodeId id) const {
    const Size& columns = graph_[id].shape().back();
    if (graph_[id].op == Op::broadcast) id = graph_[id].operands[0];
    const Node& source = graph_[id];
    const bool is_row =
        source.op == Op::constant && source.shape().back() == columns && product(source.shape()) == columns;
    return is_row ? &source.tensor : nullptr;
  }

  /// The one reader of each part, if all apply the same function to it and to constant rows.
  std::optional<Parts> next_steps(const Parts& parts) const {
    Parts steps;
    for (const NodeId part : parts) {
      if (users_[part.index].size() != 1) return std::nullopt;
      const Node& step = graph_[steps.emplace_back(users_[part.index][0])];
      const Node& first = graph_[steps[0]];
      if (!step.is(first.function) || step.strict || step.type.dtype != first.type.dtype) return std::nullopt;
      for (size_t position = 0; position < step.operands.size(); ++position) {
        const NodeId operand = step.operands[position];
        if (first.operands[position] == parts[0] ? operand != part : row_of(operand) == nullptr) return std::nullopt;
      }
    }
    return steps;
  }

  Value joined_rows(Value whole, const Parts& steps, size_t position) const {
    std::vector<Tensor> rows;
    for (const NodeId step : steps) rows.push_back(*row_of(graph_[step].operands[position]));
    Type type{rows[0].dtype(), Shape(whole.rank(), 1)};
    type.shape.back() = whole.size(-1);
    const Tensor row = interpret_node({.op = Op::concat, .type = type, .integers = {whole.rank() - 1}}, rows);
    return broadcast_to(constant(*whole.graph, row), whole.shape());
  }

  void merge(Value whole, Parts parts) {
    while (const std::optional<Parts> steps = next_steps(parts)) {
      Node node = graph_[steps->front()];
      std::vector<Value> operands;
      for (const NodeId operand : std::exchange(node.operands, {}))
        operands.push_back(operand == parts[0] ? whole : joined_rows(whole, *steps, operands.size()));
      node.type.shape = whole.shape();
      whole = emit(std::move(node), operands);
      parts = *steps;
      // Attention widens halves as it reads them.
      if (is_half(whole.dtype())) break;
    }
    Size start = 0;
    for (const NodeId part : parts) {
      merged_[part] = slice(whole, -1, {start, graph_[part].shape().back()}).id;
      start = start + graph_[part].shape().back();
    }
  }

  const Graph& graph_;
  std::vector<std::vector<NodeId>> users_;
  std::map<NodeId, NodeId> merged_;
};

}  // namespace

Graph merge_epilogues(const Graph& graph) { return Merger(graph).run(); }

}  // namespace tenon
