#include "dist/survey_report.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "support/display.h"
#include "support/text.h"

namespace tenon::dist {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kChartColumns = 64;
constexpr std::string_view kChartMarks = "#.=";

std::string bytes_text(double bytes) { return quantity(bytes, "B"); }
std::string bytes_text(int64_t bytes) { return quantity(static_cast<double>(bytes), "B"); }

double total_sent(const RankCost& rank) {
  double total = 0;
  for (const auto& [peer, bytes] : bytes_sent(rank)) total += bytes;
  return total;
}

/// The seconds of each kind between two times.
std::array<double, 3> time_spent(const std::vector<Span>& spans, double start, double end) {
  std::array<double, 3> seconds{};
  for (const Span& span : spans)
    seconds[static_cast<size_t>(span.kind)] += std::max(0.0, std::min(end, span.end) - std::max(start, span.start));
  return seconds;
}

std::string premises_text(const Survey& survey) {
  const Speeds& speeds = survey.options.speeds;
  const std::string sizes = join(survey.options.workload.sizes, ", ",
                                 [](const auto& size) { return fmt::format("{} = {}", size.first, size.second); });
  Table table("<<", "");
  table.add({"ranks", fmt::format("{} of {}", survey.ranks, counted(survey.threads, "thread"))});
  table.add({"each", fmt::format("{}/s, and {}/s from memory", quantity(speeds.flops, "FLOP"),
                                 bytes_text(speeds.memory_bytes))});
  if (speeds.lone_factor > 1)
    table.add({"alone", fmt::format("{}/s from memory", bytes_text(speeds.memory_bytes * speeds.lone_factor))});
  table.add(
      {"link", fmt::format("{}/s, and {} a message", bytes_text(speeds.link_bytes), quantity(speeds.latency, "s"))});
  if (!sizes.empty()) table.add({"sizes", sizes});
  return table.text();
}

std::string candidates_text(const Survey& survey) {
  Table table("<>>><", "");
  table.add({"split", "predicted time", "speed-up", "largest rank"});
  const auto add = [&](const Candidate& candidate, const std::string& name) {
    if (!candidate.refusal.empty()) return table.add({name, "-", "-", "-", candidate.refusal});
    const double seconds = candidate.prediction.seconds;
    table.add({name, quantity(seconds, "s"),
               fmt::format("{:.2f}", seconds > 0 ? survey.alone.prediction.seconds / seconds : 1),
               bytes_text(candidate.memory()),
               &candidate == &survey.chosen()          ? "chosen"
               : candidate.fits(survey.options.memory) ? ""
                                                       : "too large"});
  };
  if (survey.ranks > 1) add(survey.alone, "one rank");
  for (const Candidate& candidate : survey.candidates) add(candidate, candidate.name);
  return table.text();
}

std::string ranks_text(const Candidate& split) {
  Table table(">>>>>>><", "");
  table.add({"rank", "steps", "matmuls", "weights", "state", "arena", "sends", "communication"});
  const auto show = [](const auto& entry) { return fmt::format("{} {}", entry.second.nodes, entry.first); };
  for (size_t rank = 0; rank < split.ranks.size(); ++rank) {
    const RankCost& cost = split.ranks[rank];
    table.add({std::to_string(rank), std::to_string(cost.steps), quantity(cost.flops, "FLOP"),
               bytes_text(cost.memory.weights), bytes_text(cost.memory.state), bytes_text(cost.memory.arena),
               bytes_text(total_sent(cost)), join(cost.traffic, ", ", show)});
  }
  return table.text();
}

std::string schedule_text(const Prediction& prediction) {
  Table table("><>>>", "");
  table.add({"rank", "predicted schedule", "# computes", ". waits", "= communicates"});
  const double column = prediction.seconds / kChartColumns;
  for (size_t rank = 0; rank < prediction.schedule.size(); ++rank) {
    std::string chart;
    for (int at = 0; at < kChartColumns; ++at) {
      const std::array<double, 3> seconds = time_spent(prediction.schedule[rank], at * column, (at + 1) * column);
      const auto* most = std::ranges::max_element(seconds);
      chart += *most > 0 ? kChartMarks[most - seconds.begin()] : ' ';
    }
    std::vector<std::string> row = {std::to_string(rank), chart};
    for (const double seconds : time_spent(prediction.schedule[rank], 0, prediction.seconds))
      row.push_back(quantity(seconds, "s"));
    table.add(std::move(row));
  }
  return table.text();
}

Json rank_json(const RankCost& cost, const std::vector<Span>& spans) {
  Json object = {{"steps", cost.steps},
                 {"flops", cost.flops},
                 {"weight_bytes", cost.memory.weights},
                 {"state_bytes", cost.memory.state},
                 {"arena_bytes", cost.memory.arena},
                 {"communication", Json::object()},
                 {"sends", Json::array()},
                 {"schedule", Json::array()}};
  for (const auto& [name, traffic] : cost.traffic)
    object["communication"][name] = {{"nodes", traffic.nodes}, {"bytes", traffic.bytes}};
  for (const auto& [peer, bytes] : bytes_sent(cost)) object["sends"].push_back({{"to", peer}, {"bytes", bytes}});
  for (const Span& span : spans)
    object["schedule"].push_back({{"what", name_of(span.kind)}, {"start", span.start}, {"end", span.end}});
  return object;
}

Json candidate_json(const Candidate& candidate) {
  if (!candidate.refusal.empty()) return {{"refusal", candidate.refusal}};
  Json ranks = Json::array();
  for (size_t rank = 0; rank < candidate.ranks.size(); ++rank)
    ranks.push_back(rank_json(candidate.ranks[rank], candidate.prediction.schedule[rank]));
  return {{"predicted_seconds", candidate.prediction.seconds}, {"memory_bytes", candidate.memory()}, {"ranks", ranks}};
}

}  // namespace

std::map<int, double> bytes_sent(const RankCost& rank) {
  std::map<int, double> bytes;
  for (const Action& action : rank.actions) {
    if (action.kind == Action::Kind::send) bytes[action.peer] += action.bytes;
  }
  return bytes;
}

std::string_view name_of(Span::Kind kind) {
  constexpr std::string_view kNames[] = {"computes", "waits", "communicates"};
  return kNames[static_cast<int>(kind)];
}

std::string survey_text(const Survey& survey) {
  const Candidate& chosen = survey.chosen();
  return fmt::format("{}\n{}\n{}\n{}", premises_text(survey), candidates_text(survey), ranks_text(chosen),
                     schedule_text(chosen.prediction));
}

std::string survey_json(const Survey& survey) {
  const Speeds& speeds = survey.options.speeds;
  Json splits = Json::object();
  for (const Candidate& candidate : survey.candidates) splits[candidate.name] = candidate_json(candidate);
  const Json object = {{"ranks", survey.ranks},
                       {"threads", survey.threads},
                       {"speeds",
                        {{"flops_per_second", speeds.flops},
                         {"memory_bytes_per_second", speeds.memory_bytes},
                         {"lone_memory_bytes_per_second", speeds.memory_bytes * speeds.lone_factor},
                         {"link_bytes_per_second", speeds.link_bytes},
                         {"latency_seconds", speeds.latency}}},
                       {"chosen", survey.chosen().name},
                       {"one_rank", candidate_json(survey.alone)},
                       {"splits", splits}};
  return object.dump(2, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace) + '\n';
}

}  // namespace tenon::dist
