// Ensembles of decision trees, in the two forms that the domain ai.onnx.ml has had.
#include <algorithm>
#include <cmath>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "onnx/operators.h"
#include "onnx/operators/scores.h"
#include "ops/elementwise.h"
#include "ops/forest.h"
#include "ops/movement.h"
#include "support/error.h"

namespace tenon::onnx {
namespace {

using Numbers = std::vector<double>;

// The older form names these, and the newer one numbers them in this order.
constexpr std::string_view kModes[] = {"BRANCH_LEQ", "BRANCH_LT",  "BRANCH_GTE",   "BRANCH_GT",
                                       "BRANCH_EQ",  "BRANCH_NEQ", "BRANCH_MEMBER"};
constexpr std::string_view kAggregates[] = {"AVERAGE", "SUM", "MIN", "MAX"};
constexpr std::string_view kTransforms[] = {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"};

std::string_view numbered(std::span<const std::string_view> names, int64_t number, std::string_view what) {
  if (number < 0 || number >= std::ssize(names)) fail("there is no {} {}", what, number);
  return names[number];
}

Numbers elements_of(const Tensor& tensor) {
  if (!is_float(tensor.dtype()) && !is_integer(tensor.dtype())) fail("trees cannot hold {}", name_of(tensor.dtype()));
  Numbers numbers;
  for (int64_t position = 0; position < tensor.count(); ++position) numbers.push_back(tensor.at(position).to_double());
  return numbers;
}

/// An attribute of the older form, which is a list of floats or, under a longer name, a tensor.
Numbers numbers_of(Call& call, const std::string& name) {
  if (call.has(name + "_as_tensor")) return elements_of(call.tensor(name + "_as_tensor"));
  const std::vector<float> reals = call.has(name) ? call.reals(name) : std::vector<float>();
  return {reals.begin(), reals.end()};
}

template <typename... Lists>
void require_lengths(size_t length, std::string_view what, const Lists&... lists) {
  if (((lists.size() != length) || ...)) fail("its lists for {} differ in length", what);
}

/// Where a node leads if its condition holds, and if not.
struct Branches {
  int64_t yes;
  int64_t no;
  bool missing_is_yes;
};

Forest::Decision decision(std::string_view mode, int64_t feature, double threshold, const Branches& to) {
  const auto way = [&](std::initializer_list<std::string_view> modes) {
    return std::ranges::count(modes, mode) > 0 ? to.yes : to.no;
  };
  if (std::ranges::count(std::span(kModes).first(6), mode) == 0) fail("the mode '{}' is not supported", mode);
  return {feature,
          threshold,
          {way({"BRANCH_LEQ", "BRANCH_LT", "BRANCH_NEQ"}), way({"BRANCH_LEQ", "BRANCH_GTE", "BRANCH_EQ"}),
           way({"BRANCH_GTE", "BRANCH_GT", "BRANCH_NEQ"}), to.missing_is_yes ? to.yes : way({"BRANCH_NEQ"})}};
}

Forest::Decision leaf(int64_t node) { return {.next = {node, node, node, node}}; }

/// A test of whether a feature is among `members`, as a chain of tests for each. All but the first join `forest`.
Forest::Decision membership(Forest& forest, int64_t feature, std::span<const double> members, Branches to) {
  if (members.empty()) return {.feature = feature, .next = {to.no, to.no, to.no, to.missing_is_yes ? to.yes : to.no}};
  for (const double member : members.subspan(1)) {
    forest.nodes.push_back(decision("BRANCH_EQ", feature, member, to));
    to.no = std::ssize(forest.nodes) - 1;
  }
  return decision("BRANCH_EQ", feature, members[0], to);
}

Value aggregate(Call& call, const Forest& forest, std::string_view how) {
  if (std::ranges::count(kAggregates, how) == 0) fail("the aggregate_function '{}' is not supported", how);
  const Function function = how == "MIN" ? Function::min : how == "MAX" ? Function::max : Function::add;
  const Value scores = forest_scores(as_rows(call.input()), forest, function);
  return how == "AVERAGE" ? scores / static_cast<double>(forest.roots.size()) : scores;
}

/// The newer form lists leaves apart. Here they come after the other nodes.
Forest listed_forest(Call& call) {
  const Integers features = call.integers("nodes_featureids");
  const int64_t count = std::ssize(features);
  const Numbers splits = elements_of(call.tensor("nodes_splits"));
  const Numbers modes = elements_of(call.tensor("nodes_modes"));
  const Integers missing = call.integers("nodes_missing_value_tracks_true", Integers(count));
  const Integers targets = call.integers("leaf_targetids");
  const Numbers weights = elements_of(call.tensor("leaf_weights"));
  require_lengths(targets.size(), "leaves", weights);
  const auto children = [&](const std::string& side) {
    Integers nodes = call.integers("nodes_" + side + "nodeids");
    const Integers are_leaves = call.integers("nodes_" + side + "leafs");
    require_lengths(count, "nodes", nodes, are_leaves, splits, modes, missing);
    for (int64_t node = 0; node < count; ++node) {
      const bool is_leaf = are_leaves[node] != 0;
      if (nodes[node] < 0 || nodes[node] >= (is_leaf ? std::ssize(targets) : count))
        fail("node {} leads nowhere", node);
      if (is_leaf) nodes[node] += count;
    }
    return nodes;
  };
  const Integers yes = children("true");
  const Integers no = children("false");

  Forest forest{std::vector<Forest::Decision>(count), call.integers("tree_roots"), {}, call.integer("n_targets")};
  for (int64_t number = 0; number < std::ssize(targets); ++number) {
    forest.nodes.push_back(leaf(count + number));
    forest.votes.push_back({count + number, targets[number], weights[number]});
  }
  const Numbers sets = call.has("membership_values") ? elements_of(call.tensor("membership_values")) : Numbers();
  auto set = sets.begin();
  for (int64_t node = 0; node < count; ++node) {
    const std::string_view mode = numbered(kModes, Scalar::of(DType::i64, modes[node]).to_integer(), "mode");
    const Branches to{yes[node], no[node], missing[node] != 0};
    if (mode != "BRANCH_MEMBER") {
      forest.nodes[node] = decision(mode, features[node], splits[node], to);
      continue;
    }
    if (set == sets.end()) fail("node {} has no membership_values", node);
    const auto end = std::find_if(set, sets.end(), [](double value) { return std::isnan(value); });
    const Forest::Decision first = membership(forest, features[node], {set, end}, to);
    forest.nodes[node] = first;
    set = end == sets.end() ? end : end + 1;
  }
  return forest;
}

Value tree_ensemble(Call& call) {
  call.ignore({"nodes_hitrates"});
  const Value scores = aggregate(call, listed_forest(call),
                                 numbered(kAggregates, call.integer("aggregate_function", 1), "aggregate_function"));
  return cast(transform_scores(scores, numbered(kTransforms, call.integer("post_transform", 0), "post_transform")),
              call.floats().dtype());
}

/// The older form names a node by its tree and its number there. A tree's first node is its root.
Forest named_forest(Call& call) {
  const Integers trees = call.integers("nodes_treeids");
  const Integers numbers = call.integers("nodes_nodeids");
  const Integers features = call.integers("nodes_featureids");
  const Integers yes = call.integers("nodes_truenodeids");
  const Integers no = call.integers("nodes_falsenodeids");
  const Integers missing = call.integers("nodes_missing_value_tracks_true", Integers(trees.size()));
  const std::vector<std::string_view> modes = call.texts("nodes_modes");
  const Numbers splits = numbers_of(call, "nodes_values");
  require_lengths(trees.size(), "nodes", numbers, features, yes, no, missing, modes, splits);

  Forest forest{.targets = call.integer("n_targets")};
  std::map<int64_t, std::map<int64_t, int64_t>> places;
  for (int64_t node = 0; node < std::ssize(trees); ++node) {
    if (!places.contains(trees[node])) forest.roots.push_back(node);
    if (!places[trees[node]].emplace(numbers[node], node).second)
      fail("tree {} has node {} twice", trees[node], numbers[node]);
  }
  const auto place = [&](int64_t tree, int64_t number) {
    if (!places[tree].contains(number)) fail("tree {} has no node {}", tree, number);
    return places[tree][number];
  };
  for (int64_t node = 0; node < std::ssize(trees); ++node) {
    const int64_t tree = trees[node];
    forest.nodes.push_back(modes[node] == "LEAF"
                               ? leaf(node)
                               : decision(modes[node], features[node], splits[node],
                                          {place(tree, yes[node]), place(tree, no[node]), missing[node] != 0}));
  }
  const Integers voting_trees = call.integers("target_treeids");
  const Integers leaves = call.integers("target_nodeids");
  const Integers targets = call.integers("target_ids");
  const Numbers weights = numbers_of(call, "target_weights");
  require_lengths(leaves.size(), "targets", voting_trees, targets, weights);
  for (size_t vote = 0; vote < leaves.size(); ++vote) {
    forest.votes.push_back({place(voting_trees[vote], leaves[vote]), targets[vote], weights[vote]});
  }
  return forest;
}

Value tree_regressor(Call& call) {
  call.ignore({"nodes_hitrates", "nodes_hitrates_as_tensor"});
  Value scores = aggregate(call, named_forest(call), call.text("aggregate_function", "SUM"));
  if (const Numbers bases = numbers_of(call, "base_values"); !bases.empty()) {
    scores = scores +
             broadcast_to(constant(call.graph(), Tensor::of(DType::f64, {std::ssize(bases)}, bases)), scores.shape());
  }
  return cast(transform_scores(scores, call.text("post_transform", "NONE")), DType::f32);
}

constexpr Operator kOperators[] = {
    {"ai.onnx.ml.TreeEnsemble", tree_ensemble},
    {"ai.onnx.ml.TreeEnsembleRegressor", tree_regressor},
};

}  // namespace

std::span<const Operator> tree_operators() { return kOperators; }

}  // namespace tenon::onnx
