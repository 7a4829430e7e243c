#include "dist/buckets.h"

#include <algorithm>
#include <numeric>

#include "ir/external.h"
#include "ir/rewrite.h"
#include "ops/movement.h"
#include "plan/schedule.h"

namespace tenon::dist {
namespace {

constexpr int64_t kUsualBuckets = 8;
constexpr int64_t kSmallestBucket = 64 << 10;
constexpr int64_t kLargestBucket = 32 << 20;

/// For each node, the last one of those that it needs which must stay where it is. Views, maps and communication may
/// move.
std::vector<int32_t> earliest_places(const Graph& graph) {
  std::vector<int32_t> places(graph.size());
  int32_t last_communication = 0;
  for (int32_t index = 0; index < graph.size(); ++index) {
    const Node& node = graph[{index}];
    const bool may_move = (node.op <= Op::concat || is_communication(node)) &&
                          !depends_on_data(product(node.shape())) && std::ranges::none_of(node.sizes, depends_on_data);
    places[index] = may_move ? 0 : index;
    for (const NodeId operand : node.operands) places[index] = std::max(places[index], places[operand.index]);
    if (is_communication(node)) places[index] = last_communication = std::max(places[index], last_communication);
  }
  return places;
}

/// The positions of the terms in each bucket. A bucket has one element type.
std::vector<std::vector<size_t>> fill_buckets(const std::vector<Value>& terms) {
  const std::vector<int32_t> places = earliest_places(*terms.at(0).graph);
  std::vector<size_t> order(terms.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t at) { return std::pair(places[terms[at].id.index], at); });
  int64_t total = 0;
  for (const Value term : terms) total += bytes_of(term.node()).offset();
  const int64_t enough = std::clamp(total / kUsualBuckets, kSmallestBucket, kLargestBucket);

  std::vector<std::vector<size_t>> buckets;
  int64_t bytes = enough;
  for (const size_t at : order) {
    if (bytes >= enough || terms[buckets.back()[0]].dtype() != terms[at].dtype()) {
      buckets.emplace_back();
      bytes = 0;
    }
    buckets.back().push_back(at);
    bytes += bytes_of(terms[at].node()).offset();
  }
  return buckets;
}

/// Beyond two ranks a bucket goes as one tensor, since each tensor costs two messages to every other rank.
bool is_joined(const Team& team, const std::vector<size_t>& bucket) { return team.ranks > 2 && bucket.size() > 1; }

Value joined(std::vector<Value> members) {
  for (Value& member : members) member = reshape(member, {product(member.shape())});
  return concat(members, 0);
}

}  // namespace

std::vector<Value> reduce_in_buckets(const Team& team, const std::vector<Value>& terms) {
  const std::vector<std::vector<size_t>> buckets = fill_buckets(terms);
  std::vector<AllReduce> reductions;
  for (const std::vector<size_t>& bucket : buckets) {
    std::vector<Value> members;
    for (const size_t at : bucket) members.push_back(terms[at]);
    if (is_joined(team, bucket)) members = {joined(members)};
    reductions.emplace_back(team, members).start();
    if (reductions.size() > 1) reductions.end()[-2].advance();
  }
  std::vector<Value> sums(terms.size());
  for (size_t number = 0; number < buckets.size(); ++number) {
    const std::vector<Value> results = reductions[number].finish();
    auto result = results.begin();
    Size start = 0;
    for (const size_t at : buckets[number]) {
      const Shape shape = terms[at].shape();
      sums[at] =
          is_joined(team, buckets[number]) ? reshape(slice(*result, 0, {start, product(shape)}), shape) : *result++;
      start = start + product(shape);
    }
  }
  return sums;
}

Graph communicate_early(const Graph& graph) {
  const std::vector<int32_t> places = earliest_places(graph);
  // A node goes no later than the first communication that needs it, but after a control's results.
  std::vector<int32_t> keys(graph.size());
  std::iota(keys.begin(), keys.end(), 0);
  for (int32_t index = graph.size(); index-- > 0;) {
    const Node& node = graph[{index}];
    if (is_communication(node)) {
      keys[index] = places[index];
      while (keys[index] + 1 < index && graph[{keys[index] + 1}].op == Op::result) ++keys[index];
    }
    for (const NodeId operand : node.operands) keys[operand.index] = std::min(keys[operand.index], keys[index]);
  }
  std::vector<NodeId> order;
  for (NodeId id{0}; id.index < graph.size(); ++id.index) order.push_back(id);
  std::ranges::sort(order, {}, [&](NodeId id) { return std::pair(keys[id.index], id.index); });

  Rewriting rewriting{graph, {}, std::vector<NodeId>(graph.size())};
  Graph& result = rewriting.to;
  result.precision = graph.precision;
  result.quantize = graph.quantize;
  for (const Requirement& requirement : graph.requirements()) result.require(requirement);
  for (const Input& input : graph.inputs())
    rewriting.counterparts[input.node.index] =
        result.add_input(input.name, graph[input.node].type, input.default_value);
  for (const NodeId id : order) {
    if (graph[id].op != Op::input) rewriting.counterparts[id.index] = result.add(rewriting.carry(id));
  }
  for (const auto& [name, node] : graph.outputs()) result.add_output(name, rewriting.counterparts[node.index]);
  return std::move(result);
}

}  // namespace tenon::dist
