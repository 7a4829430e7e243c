// Splitting a batch.
#include <algorithm>
#include <set>

#include "dist/pieces.h"
#include "dist/splits.h"
#include "ops/prepared.h"
#include "support/display.h"
#include "support/error.h"

namespace tenon::dist {
namespace {

/// For each node, whether it is an output or follows from a heavy node. Any other is cheaper to repeat than to gather.
std::vector<bool> worth_sharing(const Graph& graph) {
  const std::vector<bool> constant = constant_nodes(graph);
  std::vector<bool> worth(graph.size());
  for (int32_t index = 0; index < graph.size(); ++index) {
    const Node& node = graph[{index}];
    worth[index] =
        !constant[index] && (is_heavy(graph, constant, node) ||
                             std::ranges::any_of(node.operands, [&](NodeId id) -> bool { return worth[id.index]; }));
  }
  for (const Output& output : graph.outputs()) worth[output.node.index] = graph[output.node].op != Op::input;
  return worth;
}

}  // namespace

Blueprint split_data(const Blueprint& model, const Team& team, const Workload&) {
  const Graph& graph = model.first.graph;
  const std::optional<Batch> batch = find_batch(graph);
  if (!batch) fail("a data split needs an input whose first axis is a batch");
  if (batch->size.constant().value_or(team.ranks) < team.ranks)
    fail("the batch is fixed at {}, too few for a data split among {}", batch->size.offset(),
         counted(team.ranks, "rank"));

  const std::vector<bool> worth = worth_sharing(graph);
  std::set<NodeId> gathered;
  const Demand demand = trace_demand(graph, [&](NodeId id) -> std::optional<AxisRule> {
    if (batch->axes[id.index] < 0 || !worth[id.index]) return std::nullopt;
    gathered.insert(id);
    return rule_for(graph, graph[id], batch->axes[id.index]);
  });
  if (gathered.empty())
    fail("a data split needs samples that can be computed apart, but the model mixes all {} at once",
         to_string(batch->size));

  Pieces pieces(model, demand.whole);
  const std::vector<Share> samples = shares_of(batch->size, team.ranks);
  for (NodeId id{0}; id.index < graph.size(); ++id.index) {
    if (graph[id].control && !graph[id].control->symbols.empty()) pieces.get({id});
    if (!gathered.contains(id)) continue;
    std::vector<Share> shares;
    for (const Share& some : samples) shares.push_back(samples_of(graph, *batch, id, some).share);
    pieces.gather(team, id, batch->axes[id.index], shares);
  }
  return std::move(pieces).finish();
}

}  // namespace tenon::dist
