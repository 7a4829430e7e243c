#include "ops/forest.h"

#include <algorithm>

#include "ops/control.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/reduction.h"
#include "support/error.h"

namespace tenon {
namespace {

/// Leaves times targets.
constexpr int64_t kMostWeights = int64_t{1} << 28;

int64_t within(int64_t number, int64_t count, std::string_view what) {
  if (number < 0 || number >= count) fail("it names {} {}, but has {}", what, number, count);
  return number;
}

template <typename T>
Value table(Graph& graph, DType dtype, const std::vector<T>& values) {
  return constant(graph, Tensor::of(dtype, {std::ssize(values)}, values));
}

/// The most decisions on any way down. A node is visited once all that lead to it have been.
int64_t depth_of(const Forest& forest) {
  const int64_t count = std::ssize(forest.nodes);
  std::vector<int64_t> waiting(count);
  for (int64_t node = 0; node < count; ++node) {
    const auto& next = forest.nodes[node].next;
    if (std::ranges::count(next, node) == std::ssize(next)) continue;
    for (const int64_t child : next) ++waiting[within(child, count, "node")];
  }
  std::vector<int64_t> order;
  for (int64_t node = 0; node < count; ++node) {
    if (waiting[node] == 0) order.push_back(node);
  }
  std::vector<int64_t> depths(count + 1);
  for (size_t visited = 0; visited < order.size(); ++visited) {
    const int64_t node = order[visited];
    for (const int64_t child : forest.nodes[node].next) {
      if (child == node) continue;
      depths[child] = std::max(depths[child], depths[node] + 1);
      if (--waiting[child] == 0) order.push_back(child);
    }
  }
  if (std::ssize(order) < count) fail("its trees have a cycle");
  return std::ranges::max(depths);
}

/// The leaf [rows, trees] at which each row arrives in each tree.
Value leaves_for(Value x, const Forest& forest) {
  Graph& graph = *x.graph;
  std::vector<int64_t> features;
  std::vector<double> thresholds;
  std::vector<int64_t> children;
  for (const Forest::Decision& node : forest.nodes) {
    if (node.feature < 0) fail("it reads feature {}", node.feature);
    features.push_back(node.feature);
    thresholds.push_back(node.threshold);
    children.insert(children.end(), node.next.begin(), node.next.end());
  }
  for (const int64_t root : forest.roots) within(root, std::ssize(forest.nodes), "node");
  const Value roots = broadcast_to(table(graph, DType::i64, forest.roots), {x.size(0), std::ssize(forest.roots)});
  return loop(graph, {depth_of(forest), {roots}}, [&](const Size&, const Values& carried) {
    const Value node = carried[0];
    const Value feature = cast(take_along(x, take(table(graph, DType::i64, features), node, 0), 1), DType::f64);
    const Value threshold = take(table(graph, DType::f64, thresholds), node, 0);
    const Value way =
        where(is_nan(feature), 3, cast(feature >= threshold, DType::i64) + cast(feature > threshold, DType::i64));
    return Values{take(table(graph, DType::i64, children), node * 4 + way, 0)};
  })[0];
}

}  // namespace

Value forest_scores(Value x, const Forest& forest, Function function) {
  Graph& graph = *x.graph;
  if (x.rank() != 2) fail("trees need rows of features, but got {}", to_string(x.type()));
  // Row 0 of the weights is for the nodes that have no vote.
  std::vector<int64_t> row_of(forest.nodes.size());
  int64_t rows = 1;
  for (const Forest::Vote& vote : forest.votes) {
    int64_t& row = row_of[within(vote.leaf, std::ssize(forest.nodes), "node")];
    if (row == 0) row = rows++;
  }
  if (forest.targets < 1 || forest.targets > kMostWeights / rows) {
    fail("it needs a target, and at most {} leaves times targets, but has {} targets", kMostWeights, forest.targets);
  }
  const double none = identity_of(function, DType::f64).to_double();
  std::vector<double> weights(rows * forest.targets, none);
  for (const auto& [leaf, target, weight] : forest.votes) {
    double& total = weights[row_of[leaf] * forest.targets + within(target, forest.targets, "target")];
    total = function == Function::add   ? total + weight
            : function == Function::max ? std::max(total, weight)
                                        : std::min(total, weight);
  }
  const Value reached = take(table(graph, DType::i64, row_of), leaves_for(x, forest), 0);
  const Value votes = take(constant(graph, Tensor::of(DType::f64, {rows, forest.targets}, weights)), reached, 0);
  const Value scores = reduce(function, votes, {{1}});
  return where(is_equal(scores, none), 0, scores);
}

}  // namespace tenon
