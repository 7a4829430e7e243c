#include "train/history.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace tenon::train {
namespace {

constexpr double kLeft = 70;
constexpr double kTop = 36;
constexpr double kWidth = 620;
constexpr double kHeight = 320;
/// A longer curve is drawn from the means of runs of steps.
constexpr size_t kMostPoints = 600;

struct Point {
  double step;
  double loss;
};

struct Series {
  const char* name;
  const char* colour;
  std::vector<Point> points;
};

/// A range from one round number to another.
struct Scale {
  double low;
  double high;
  double tick;

  Scale(double least, double most, double least_tick) {
    const double rough = std::max((most > least ? most - least : 1) / 8, least_tick);
    const double power = std::pow(10, std::floor(std::log10(rough)));
    tick = power * (rough <= power ? 1 : rough <= 2 * power ? 2 : rough <= 5 * power ? 5 : 10);
    low = std::floor(least / tick) * tick;
    high = std::max(std::ceil(most / tick) * tick, low + tick);
  }
  int ticks() const { return static_cast<int>(std::lround((high - low) / tick)); }
  double share(double value) const { return (value - low) / (high - low); }
};

std::vector<Series> series_of(const History& history) {
  std::vector<Series> all = {{"training", "#1f6fb4"}, {"validation", "#d95f02"}};
  const size_t run = history.steps.size() / kMostPoints + 1;
  for (size_t first = 0; first < history.steps.size(); first += run) {
    const size_t end = std::min(first + run, history.steps.size());
    double mean = 0;
    for (size_t at = first; at < end; ++at) mean += history.steps[at].loss / static_cast<double>(end - first);
    all[0].points.push_back({static_cast<double>(first + end + 1) / 2, mean});
  }
  for (const auto& [step, evaluation] : history.evaluations)
    all[1].points.push_back({static_cast<double>(step), evaluation.loss});
  // Beyond this the scale itself would overflow.
  for (Series& series : all) std::erase_if(series.points, [](Point point) { return !(std::abs(point.loss) < 1e300); });
  std::erase_if(all, [](const Series& series) { return series.points.empty(); });
  return all;
}

std::string text_at(double x, double y, std::string_view anchor, std::string_view text, const char* colour = "#333") {
  return fmt::format("<text x='{:.1f}' y='{:.1f}' text-anchor='{}' fill='{}'>{}</text>\n", x, y, anchor, colour, text);
}

std::string axes(const Scale& steps, const Scale& losses) {
  std::string svg =
      text_at(kLeft + kWidth / 2, kTop + kHeight + 40, "middle", "step") + text_at(kLeft, kTop - 14, "end", "loss");
  for (int tick = 0; tick <= losses.ticks(); ++tick) {
    const double y = kTop + kHeight * (1 - static_cast<double>(tick) / losses.ticks());
    svg += fmt::format("<path d='M{} {:.1f}h{}' stroke='#ddd'/>\n", kLeft, y, kWidth);
    svg += text_at(kLeft - 8, y + 4, "end", fmt::format("{:.4g}", losses.low + tick * losses.tick));
  }
  for (int tick = 0; tick <= steps.ticks(); ++tick) {
    svg += text_at(kLeft + kWidth * tick / steps.ticks(), kTop + kHeight + 20, "middle",
                   fmt::format("{:.0f}", tick * steps.tick));
  }
  return svg;
}

}  // namespace

std::string curve_csv(const History& history, int64_t steps_per_epoch) {
  std::string text = "step,epoch,loss,lr,validation_loss,validation_accuracy\n";
  int64_t step = 0;
  for (const auto& [loss, rate] : history.steps) {
    const auto found = history.evaluations.find(++step);
    const Evaluation* held = found == history.evaluations.end() ? nullptr : &found->second;
    text += fmt::format("{},{},{:.9g},{:.9g},{},{}\n", step, (step - 1) / steps_per_epoch + 1, loss, rate,
                        held != nullptr ? fmt::format("{:.9g}", held->loss) : "",
                        held != nullptr && held->accuracy ? fmt::format("{:.9g}", *held->accuracy) : "");
  }
  return text;
}

std::string curve_svg(const History& history) {
  const std::vector<Series> all = series_of(history);
  double least = 0;
  double most = 0;
  for (const Series& series : all) {
    least = std::min(least, std::ranges::min(series.points, {}, &Point::loss).loss);
    most = std::max(most, std::ranges::max(series.points, {}, &Point::loss).loss);
  }
  const Scale steps(0, static_cast<double>(history.steps.size()), 1);
  const Scale losses(least, most, 1e-300);
  std::string svg =
      "<svg xmlns='http://www.w3.org/2000/svg' width='720' height='410' viewBox='0 0 720 410' "
      "font-family='sans-serif' font-size='13'>\n<rect width='720' height='410' fill='white'/>\n" +
      axes(steps, losses);
  double legend = kLeft + kWidth - 80 * static_cast<double>(all.size());
  for (const auto& [name, colour, points] : all) {
    std::string path;
    for (const auto& [step, loss] : points) {
      path += fmt::format("{}{:.1f} {:.1f}", path.empty() ? 'M' : 'L', kLeft + kWidth * steps.share(step),
                          kTop + kHeight * (1 - losses.share(loss)));
    }
    svg += fmt::format("<path d='{}h0' fill='none' stroke='{}' stroke-width='{}' stroke-linecap='round'/>\n", path,
                       colour, points.size() == 1 ? 6 : 1.5);
    svg += text_at(legend += 80, kTop - 14, "end", name, colour);
  }
  return svg + "</svg>\n";
}

}  // namespace tenon::train
