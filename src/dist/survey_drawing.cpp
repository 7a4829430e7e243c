// The picture of a split. All of its text is Tenon's own.
#include <fmt/core.h>

#include <algorithm>

#include "dist/survey_report.h"
#include "support/display.h"

namespace tenon::dist {
namespace {

// Lengths in pixels.
constexpr double kArcs = 110;
constexpr double kBoxWidth = 330;
constexpr double kChartLeft = kArcs + kBoxWidth + 20;
constexpr double kChartWidth = 640;
constexpr double kTop = 70;
constexpr double kRow = 52;
constexpr double kBar = 40;
/// With more ranks that all talk to each other, only the first one's arcs are drawn.
constexpr size_t kMostTangledRanks = 8;

constexpr std::string_view kColours[] = {"#4c8dd6", "#e6e6e6", "#e8833a"};

double top_of(size_t rank) { return kTop + kRow * static_cast<double>(rank); }

std::string label(double x, double y, std::string_view text, std::string_view anchor = "start") {
  return fmt::format("<text x=\"{:.1f}\" y=\"{:.1f}\" text-anchor=\"{}\">{}</text>\n", x, y, anchor, text);
}

std::string box(double x, double y, double width, double height, std::string_view colour) {
  return fmt::format("<rect x=\"{:.2f}\" y=\"{:.1f}\" width=\"{:.2f}\" height=\"{:.1f}\" fill=\"{}\"/>\n", x, y, width,
                     height, colour);
}

std::string arc(size_t from, size_t to, size_t ranks, double bytes) {
  const double start = top_of(from) + kBar * (from < to ? 0.8 : 0.2);
  const double end = top_of(to) + kBar * (from < to ? 0.4 : 0.6);
  const double reach = kArcs - 30 - 90 * std::abs(top_of(to) - top_of(from)) / (kRow * static_cast<double>(ranks));
  return fmt::format(
      "<path d=\"M{0} {1:.1f} C{3:.1f} {1:.1f} {3:.1f} {2:.1f} {0} {2:.1f}\" fill=\"none\" stroke=\"{4}\" "
      "marker-end=\"url(#arrow)\"><title>rank {5} sends rank {6} {7}</title></path>\n",
      kArcs, start, end, reach, kColours[2], from, to, quantity(bytes, "B"));
}

std::string row(const Candidate& split, size_t rank) {
  const RankCost& cost = split.ranks[rank];
  const std::map<int, double> sends = bytes_sent(cost);
  const double top = top_of(rank);
  const auto bytes = [](int64_t count) { return quantity(static_cast<double>(count), "B"); };
  std::string text;
  double sent = 0;
  for (const auto& [peer, amount] : sends) {
    sent += amount;
    if (rank == 0 || sends.size() < kMostTangledRanks) text += arc(rank, peer, split.ranks.size(), amount);
  }
  text += box(kArcs, top, kBoxWidth, kBar, "#dbe9fb");
  text += label(kArcs + 8, top + 16,
                fmt::format("rank {}: {}, sends {}", rank, quantity(cost.flops, "FLOP"), quantity(sent, "B")));
  text += label(kArcs + 8, top + 32,
                fmt::format("weights {}, state {}, arena {}", bytes(cost.memory.weights), bytes(cost.memory.state),
                            bytes(cost.memory.arena)));
  for (const Span& span : split.prediction.schedule[rank]) {
    const double scale = kChartWidth / split.prediction.seconds;
    text += box(kChartLeft + span.start * scale, top, (span.end - span.start) * scale, kBar,
                kColours[static_cast<int>(span.kind)]);
  }
  return text;
}

}  // namespace

std::string survey_svg(const Survey& survey) {
  const Candidate& split = survey.chosen();
  const double width = kChartLeft + kChartWidth + 20;
  const double height = top_of(split.ranks.size()) + 20;
  std::string text = fmt::format(
      "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{0}\" height=\"{1}\" viewBox=\"0 0 {0} {1}\" "
      "font-family=\"sans-serif\" font-size=\"12\">\n"
      "<defs><marker id=\"arrow\" viewBox=\"0 0 8 8\" refX=\"8\" refY=\"4\" markerWidth=\"7\" markerHeight=\"7\" "
      "orient=\"auto\"><path d=\"M0 0L8 4L0 8z\" fill=\"{2}\"/></marker></defs>\n",
      width, height, kColours[2]);
  text += box(0, 0, width, height, "white");
  text += label(kArcs, 28,
                fmt::format("split: {}, on {} of {}", split.name, counted(survey.ranks, "rank"),
                            counted(survey.threads, "thread")));
  for (const Span::Kind kind : {Span::Kind::compute, Span::Kind::wait, Span::Kind::communicate}) {
    const double left = kChartLeft + 110 * static_cast<int>(kind);
    text += box(left, 18, 12, 12, kColours[static_cast<int>(kind)]) + label(left + 18, 28, name_of(kind));
  }
  text += label(kChartLeft, kTop - 10, "0");
  text += label(kChartLeft + kChartWidth, kTop - 10, quantity(split.prediction.seconds, "s") + ", predicted", "end");
  for (size_t rank = 0; rank < split.ranks.size(); ++rank) text += row(split, rank);
  return text + "</svg>\n";
}

}  // namespace tenon::dist
