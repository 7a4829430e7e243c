// `tenon plan`: shows what a model compiles to, on one rank or divided among several.
#include <optional>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/split_arguments.h"
#include "cli/train_arguments.h"
#include "dist/survey_report.h"
#include "driver/feeds.h"
#include "driver/report.h"

namespace tenon::cli {
namespace {

constexpr uint64_t kMostRanks = 1024;

struct PlanArguments {
  ModelArguments model;
  bool json = false;
  bool svg = false;
  int ranks = 0;  ///< 0 asks for the ordinary plan.
  std::optional<int> rank;
  dist::SplitOptions split;
};

std::string steps_of(const Blueprint& blueprint, const PlanArguments& arguments, const CompileOptions& options) {
  const PlanSummary plan = plan_model(blueprint, options);
  return arguments.json ? plan_json(plan) : plan_text(plan);
}

std::string plan_ranks(const TrainArguments& training, const PlanArguments& arguments) {
  const CompileOptions& options = arguments.model.options;
  dist::SplitOptions split = arguments.split;
  const dist::Divider divide = training.divide(arguments.model, split.workload);
  const Progress progress("planning");
  if (arguments.rank) {
    if (split.parallel == "auto" || split.memory > 0)
      split.parallel = dist::survey(divide, arguments.ranks, options, split).chosen().name;
    const auto [part, sizes, runs] = divide(split.parallel, {*arguments.rank, arguments.ranks});
    CompileOptions fixed = arguments.model.specialised();
    const std::set<std::string> names = size_names(part.inputs);
    std::erase_if(fixed.dims, [&](const auto& size) { return !names.contains(size.first); });
    for (auto& [name, size] : fixed.dims) size = sizes.at(name);
    return steps_of(part, arguments, fixed);
  }
  const dist::Survey survey = dist::survey(divide, arguments.ranks, options, split);
  return arguments.svg ? survey_svg(survey) : arguments.json ? survey_json(survey) : survey_text(survey);
}

}  // namespace

void plan_command(Parser& parser) {
  PlanArguments arguments;
  TrainArguments training;
  std::string output;
  parser.flag("--json", "Write JSON, with every step", arguments.json);
  parser.add({"-o,--output", "FILE", "Write to a file instead of standard output"}, output);
  arguments.model.declare_model(parser, "Plan for this size alone");
  arguments.model.declare_compilation(parser);
  training.declare_optional(parser);
  parser.add({"--ranks", "N", "Show how so many ranks would divide the model, and predict their time"},
             [&](const std::string& text) {
               arguments.ranks = static_cast<int>(whole_number("--ranks", text, 1, kMostRanks));
             });
  parser.add({"--rank", "R", "Show the steps of one of them"}, [&](const std::string& text) {
    arguments.rank = static_cast<int>(whole_number("--rank", text, 0, kMostRanks - 1));
  });
  parser.flag("--svg", "Draw the ranks and their schedule, as is done for an output that ends in .svg", arguments.svg);
  declare_split(parser, arguments.split);
  parser.parse();

  arguments.svg |= arguments.ranks > 0 && output.ends_with(".svg");
  if (arguments.ranks == 0 &&
      (arguments.rank || arguments.svg || arguments.split.parallel != "auto" || arguments.split.memory > 0))
    misuse("--rank, --svg, --parallel and --memory need --ranks");
  if (arguments.rank >= arguments.ranks) misuse("--rank counts from 0, so it must be below {}", arguments.ranks);
  if (arguments.svg && (arguments.json || arguments.rank)) misuse("a drawing takes neither --json nor --rank");
  check_destination(output, arguments.model.path);
  if (arguments.ranks > 0) return deliver(plan_ranks(training, arguments), output);
  const Blueprint blueprint = training.load_to_inspect(arguments.model);
  const auto plan = [&] { return steps_of(blueprint, arguments, arguments.model.specialised()); };
  deliver(with_progress("planning", plan), output);
}

}  // namespace tenon::cli
