#include "cli/split_arguments.h"

#include <cctype>
#include <charconv>
#include <cmath>
#include <optional>

namespace tenon::cli {
namespace {

constexpr uint64_t kMostMicroBatches = 1024;

struct Unit {
  std::string_view name;  ///< In lower case.
  double factor;
};

/// The positive number that `text` starts with, times the one of `units` that is the rest.
std::optional<double> measure(const std::string& text, std::initializer_list<Unit> units) {
  double number = 0;
  std::string rest(std::from_chars(text.data(), text.data() + text.size(), number).ptr, text.data() + text.size());
  std::erase(rest, ' ');
  std::ranges::transform(rest, rest.begin(), [](unsigned char c) { return std::tolower(c); });
  const Unit* unit = std::ranges::find(units, rest, &Unit::name);
  return unit != units.end() && number > 0 && std::isfinite(number) ? std::optional(number * unit->factor)
                                                                    : std::nullopt;
}

void declare_speed(Parser& parser, const Option& option, Unit unit, double& speed) {
  parser.add(option, [&speed, name = option.names, unit](const std::string& text) {
    const std::optional<double> value = measure(text, {{"", unit.factor}, unit});
    if (!value) misuse("{} takes a positive number, but got '{}'", name, text);
    speed = *value;
  });
}

}  // namespace

int64_t byte_amount(std::string_view option, const std::string& text) {
  const std::optional<double> bytes = measure(text, {{"", 1},
                                                     {"b", 1},
                                                     {"k", 1e3},
                                                     {"kb", 1e3},
                                                     {"m", 1e6},
                                                     {"mb", 1e6},
                                                     {"g", 1e9},
                                                     {"gb", 1e9},
                                                     {"t", 1e12},
                                                     {"tb", 1e12},
                                                     {"kib", 0x1p10},
                                                     {"mib", 0x1p20},
                                                     {"gib", 0x1p30},
                                                     {"tib", 0x1p40}});
  if (!bytes || *bytes < 1 || *bytes > 0x1p62)
    misuse("{} takes a size such as 512MB or 8GiB, but got '{}'", option, text);
  return static_cast<int64_t>(*bytes);
}

void declare_split(Parser& parser, dist::SplitOptions& options) {
  parser.add(choice({"--parallel", "SPLIT", "How ranks divide the model"}, "split", dist::parallel_names()),
             options.parallel);
  parser.add({"--memory", "SIZE", "The most that a rank may need for weights, state and arena, such as 8GB"},
             [&](const std::string& text) { options.memory = byte_amount("--memory", text); });
  parser.add(
      {"--micro-batches", "N", "The parts in which a batch goes through a pipeline; by default, 4 for each rank"},
      [&](const std::string& text) {
        options.workload.micro_batches = static_cast<int>(whole_number("--micro-batches", text, 1, kMostMicroBatches));
      });
  dist::Speeds& speeds = options.speeds;
  declare_speed(parser, {"--compute-speed", "GFLOP/S", "A rank's speed in f32, in place of the measured one"},
                {"gflop/s", 1e9}, speeds.flops);
  declare_speed(parser, {"--memory-speed", "GB/S", "Likewise that of its memory"}, {"gb/s", 1e9}, speeds.memory_bytes);
  declare_speed(parser, {"--link-speed", "GB/S", "Likewise that between ranks"}, {"gb/s", 1e9}, speeds.link_bytes);
  declare_speed(parser, {"--link-latency", "US", "Likewise the microseconds of a message"}, {"us", 1e-6},
                speeds.latency);
}

}  // namespace tenon::cli
