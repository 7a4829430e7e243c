#include "dist/cost.h"

#include <algorithm>
#include <cmath>

#include "dist/collectives.h"
#include "driver/compilation.h"
#include "ir/external.h"
#include "plan/state.h"
#include "support/error.h"

namespace tenon::dist {
namespace {

/// The share of the machine's limit that products reach.
constexpr double kEfficiency = 0.8;
/// The share of the best speed of memory that kernels keep up.
constexpr double kMemoryEfficiency = 0.85;
/// How much faster than f32 products of bytes are.
constexpr double kIntegerSpeedup = 2.5;
constexpr double kSecondsToLaunch = 0.5e-6;

double amount(const Size& size, const SymbolValues& sizes) {
  return estimate(substitute(size, [&](const Atom& atom) -> std::optional<Size> {
    if (atom.kind != Atom::Kind::symbol) return std::nullopt;
    if (atom.name.starts_with(kBoundMark)) return kTypicalLateSize;
    const auto given = sizes.find(atom.name);
    return given == sizes.end() ? 1 : given->second;
  }));
}

void add_communication(const Node& node, int rank, const SymbolValues& sizes, RankCost& cost) {
  Traffic& traffic = cost.traffic[name_of(node)];
  ++traffic.nodes;
  for (const Transfer& transfer : transfers_of(node)) {
    if (transfer.peer == rank) continue;
    const bool is_sent = transfer.operand != Transfer::kReceived;
    cost.actions.push_back(
        {is_sent ? Action::Kind::send : Action::Kind::receive, transfer.peer, 0, amount(transfer.bytes, sizes)});
    if (is_sent) traffic.bytes += cost.actions.back().bytes;
  }
  cost.actions.push_back({Action::Kind::wait});
}

/// One rank, as it goes through its actions.
struct Player {
  size_t next = 0;
  double clock = 0;
  /// For each peer, when this rank came to each message between the two.
  std::map<int, std::vector<double>> sends;
  std::map<int, std::vector<double>> receives;
  /// The messages that it has begun and not waited for, each with its number among those.
  std::vector<std::pair<Action, size_t>> open;
};

class Simulation {
 public:
  Simulation(std::span<const RankCost> ranks, const Speeds& speeds)
      : ranks_(ranks),
        speeds_(speeds),
        players_(ranks.size()),
        result_{0, std::vector<std::vector<Span>>(ranks.size())} {}

  Prediction run() && {
    for (bool has_moved = true; std::exchange(has_moved, false);) {
      for (int rank = 0; rank < std::ssize(ranks_); ++rank) {
        Player& player = players_[rank];
        for (; player.next < ranks_[rank].actions.size() && play(rank, ranks_[rank].actions[player.next]);
             ++player.next)
          has_moved = true;
      }
    }
    for (size_t rank = 0; rank < ranks_.size(); ++rank) {
      expect(players_[rank].next == ranks_[rank].actions.size(), "every message has a counterpart");
      result_.seconds = std::max(result_.seconds, players_[rank].clock);
    }
    return std::move(result_);
  }

 private:
  void spend(int rank, Span::Kind kind, double seconds) {
    double& clock = players_[rank].clock;
    std::vector<Span>& spans = result_.schedule[rank];
    if (seconds <= 0) return;
    if (spans.empty() || spans.back().kind != kind) spans.push_back({kind, clock});
    spans.back().end = clock += seconds;
  }

  /// False if the rank must wait for another that has not come so far.
  bool play(int rank, const Action& action) {
    Player& player = players_[rank];
    if (action.kind == Action::Kind::wait) return finish_messages(rank);
    if (action.kind == Action::Kind::compute) {
      spend(rank, Span::Kind::compute,
            kSecondsToLaunch + std::max(action.flops / speeds_.flops, action.bytes / speeds_.memory_bytes));
    } else {
      std::vector<double>& times = (action.kind == Action::Kind::send ? player.sends : player.receives)[action.peer];
      player.open.emplace_back(action, times.size());
      times.push_back(player.clock);
    }
    return true;
  }

  bool finish_messages(int rank) {
    Player& player = players_[rank];
    double ready = player.clock;
    double sending = 0;
    double receiving = 0;
    for (const auto& [action, number] : player.open) {
      const bool is_sent = action.kind == Action::Kind::send;
      const std::vector<double>& times = (is_sent ? players_[action.peer].receives : players_[action.peer].sends)[rank];
      if (number >= times.size()) return false;
      if (action.bytes == 0) continue;
      ready = std::max(ready, times[number]);
      (is_sent ? sending : receiving) += speeds_.latency + action.bytes / speeds_.link_bytes;
    }
    player.open.clear();
    spend(rank, Span::Kind::wait, ready - player.clock);
    spend(rank, Span::Kind::communicate, std::max(sending, receiving));
    return true;
  }

  std::span<const RankCost> ranks_;
  Speeds speeds_;
  std::vector<Player> players_;
  Prediction result_;
};

/// The share of the other ranks that compute while one does, on average.
double overlap_of(const Prediction& prediction) {
  std::vector<std::pair<double, int>> edges;
  for (const std::vector<Span>& spans : prediction.schedule) {
    for (const Span& span : spans) {
      if (span.kind == Span::Kind::compute) edges.insert(edges.end(), {{span.start, 1}, {span.end, -1}});
    }
  }
  std::ranges::sort(edges);
  const auto others = static_cast<double>(prediction.schedule.size() - 1);
  double together = 0;
  double most = 0;
  for (int edge = 0, busy = 0; edge + 1 < std::ssize(edges); ++edge) {
    busy += edges[edge].second;
    const double work = busy * (edges[edge + 1].first - edges[edge].first);
    together += work * (busy - 1);
    most += work * others;
  }
  return most > 0 ? together / most : 0;
}

}  // namespace

RankCost cost_of(const Graph& graph, int rank, const CompileOptions& options, const SymbolValues& sizes) {
  const Compilation compilation = plan_graph(graph, options);
  const PlanSummary plan = summarize(compilation, options);
  std::vector<const StepSummary*> summaries;
  for (const RegionSummary& region : plan.regions) {
    for (const StepSummary& step : region.steps) summaries.push_back(&step);
  }
  RankCost cost{{plan.weight_bytes, state_layout(graph).bytes, static_cast<int64_t>(amount(plan.arena_bytes, sizes))}};
  for_each_launch(compilation.schedule, [&](const Schedule& schedule, const Step& step) {
    const StepSummary& summary = *summaries[cost.steps++];
    const Node& result = (*schedule.graph)[step.call.results[0]];
    if (is_communication(result)) return add_communication(result, rank, sizes, cost);
    const bool is_integer = summary.factors == DType::u8;
    const double flops = amount(summary.flops, sizes);
    cost.flops += flops;
    // A kernel is not launched for an empty result.
    if (amount(bytes_of(result), sizes) == 0) return;
    cost.actions.push_back({.flops = flops / kEfficiency / (is_integer ? kIntegerSpeedup : 1),
                            .bytes = amount(summary.bytes, sizes) / kMemoryEfficiency});
  });
  return cost;
}

RankCost repeated(RankCost cost, int64_t runs) {
  const std::vector<Action> once = cost.actions;
  for (int64_t run = 1; run < runs; ++run) cost.actions.insert(cost.actions.end(), once.begin(), once.end());
  cost.steps *= runs;
  cost.flops *= static_cast<double>(runs);
  for (auto& [name, traffic] : cost.traffic)
    traffic = {traffic.nodes * runs, traffic.bytes * static_cast<double>(runs)};
  return cost;
}

Prediction predict(std::span<const RankCost> ranks, const Speeds& speeds) {
  Speeds found = speeds;
  found.memory_bytes /= std::lerp(1 / speeds.lone_factor, 1.0, overlap_of(Simulation(ranks, speeds).run()));
  return Simulation(ranks, found).run();
}

}  // namespace tenon::dist
