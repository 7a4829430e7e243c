// Giving each rank a stage. Its graph holds that stage once for each micro-batch, between receives and sends.
#include <algorithm>
#include <numeric>

#include "dist/pieces.h"
#include "dist/splits.h"
#include "dist/stages.h"
#include "ir/state.h"
#include "ops/movement.h"

namespace tenon::dist {
namespace {

/// With so many for each stage, the ranks are idle for under a fifth of a run.
constexpr int64_t kMicroBatchesPerStage = 4;

/// Whether each sample goes through all the stages by itself.
bool keeps_samples_apart(const Graph& graph, const Stages& stages, const Batch& batch) {
  if (std::ranges::any_of(graph.inputs(), is_state, &Input::name)) return false;
  for (int32_t index = 0; index < graph.size(); ++index) {
    if (!stages.is_staged[index]) continue;
    if (batch.axes[index] < 0) return false;
    const Node& node = graph[{index}];
    const std::vector<Link> links = rule_for(graph, node, batch.axes[index]).value().links;
    for (size_t position = 0; position < node.operands.size(); ++position) {
      const int32_t operand = node.operands[position].index;
      const auto link = std::ranges::find(links, position, &Link::operand);
      if (stages.is_staged[operand] && (link == links.end() || link->axis != batch.axes[operand])) return false;
    }
  }
  return true;
}

std::vector<bool> tied_nodes(const Stages& stages) {
  std::vector<bool> tied(stages.is_staged.size());
  for (const auto& [lookup, product] : stages.tied_lookups) tied[lookup.index] = true;
  return tied;
}

class Pipeline {
 public:
  Pipeline(const Blueprint& model, const Team& team, const Workload& workload)
      : graph_(model.first.graph),
        team_(team),
        stages_(find_stages(graph_, team.ranks, workload.sizes)),
        batch_(find_batch(graph_)),
        pieces_(model, tied_nodes(stages_)) {
    if (!batch_ || !keeps_samples_apart(graph_, stages_, *batch_)) return;
    const int64_t wanted = workload.micro_batches > 0 ? workload.micro_batches : kMicroBatchesPerStage * team.ranks;
    const int64_t count = std::min(wanted, substitute(batch_->size, workload.sizes).constant().value_or(wanted));
    if (count > 1) micro_batches_ = shares_of(batch_->size, static_cast<int>(count));
  }

  Blueprint run() && {
    bind_sizes(0, stages_.starts.back());
    for (const auto& [lookup, product] : stages_.tied_lookups) share_lookup(lookup, stages_.stage_of(product));
    const std::vector<NodeId> inputs = stages_.crossing(team_.rank);
    const std::vector<NodeId> outputs = stages_.crossing(team_.rank + 1);
    for (size_t turn = 0; turn < std::max<size_t>(micro_batches_.size(), 1); ++turn) {
      for (const NodeId id : inputs) take(piece(id, turn), team_.rank - 1);
      for (const NodeId id : outputs) pieces_.get(piece(id, turn));
      for (size_t at = 0; at < outputs.size() && !is_last(); ++at)
        send(team_, pieces_.get(piece(outputs[at], turn)), team_.rank + 1);
    }
    for (const NodeId id : stages_.crossing(team_.ranks)) share_result(id);
    bind_sizes(stages_.starts.back(), graph_.size());
    return std::move(pieces_).finish();
  }

 private:
  bool is_last() const { return team_.rank == team_.ranks - 1; }

  Piece piece(NodeId id, size_t turn) const {
    return micro_batches_.empty() ? Piece{id} : samples_of(graph_, *batch_, id, micro_batches_[turn]);
  }

  void take(const Piece& piece, int peer) {
    pieces_.graph().current_origin = graph_[piece.node].origin;
    pieces_.give(piece, receive(team_, pieces_.graph(), pieces_.type_of(piece), peer));
  }

  void bind_sizes(int32_t first, int32_t end) {
    for (NodeId id{first}; id.index < end; ++id.index) {
      if (binds_sizes(graph_, id)) pieces_.get({id});
    }
  }

  /// Sends it to the stages up to the last that reads it.
  void share_lookup(NodeId id, int owner) {
    std::vector<int> readers;
    for (int rank = 0; rank < team_.ranks && stages_.starts[rank] <= stages_.last_use[id.index]; ++rank) {
      if (rank != owner) readers.push_back(rank);
    }
    if (team_.rank == owner) broadcast(team_, pieces_.get({id}), readers);
    if (std::ranges::count(readers, team_.rank) > 0) take({id}, owner);
  }

  void share_result(NodeId id) {
    if (!is_last()) return take({id}, team_.ranks - 1);
    if (!micro_batches_.empty()) {
      const int axis = batch_->axes[id.index];
      std::vector<Value> parts;
      for (size_t turn = 0; turn < micro_batches_.size(); ++turn) parts.push_back(pieces_.get(piece(id, turn)));
      pieces_.give({id}, with_size(concat(parts, axis), axis, graph_[id].shape()[axis], "{0} samples are not {1}"));
    }
    std::vector<int> others(team_.rank);
    std::iota(others.begin(), others.end(), 0);
    broadcast(team_, pieces_.get({id}), others);
  }

  const Graph& graph_;
  Team team_;
  Stages stages_;
  std::optional<Batch> batch_;
  std::vector<Share> micro_batches_;  ///< Empty if the batch goes through whole.
  Pieces pieces_;
};

}  // namespace

Blueprint split_pipeline(const Blueprint& model, const Team& team, const Workload& workload) {
  return Pipeline(model, team, workload).run();
}

}  // namespace tenon::dist
