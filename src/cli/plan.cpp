// `tenon plan`: shows what a model compiles to.
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/train_arguments.h"
#include "driver/report.h"

namespace tenon::cli {

void plan_command(Parser& parser) {
  constexpr int64_t kAnySteps = 1'000'000;  // The length of a schedule changes no plan.
  ModelArguments arguments;
  TrainArguments training;
  bool json = false;
  std::string output;
  parser.flag("--json", "Write JSON, with every step", json);
  parser.add({"-o,--output", "FILE", "Write to a file instead of standard output"}, output);
  arguments.declare_model(parser, "Plan for this size alone");
  arguments.declare_compilation(parser);
  training.declare_optional(parser);
  parser.parse();

  check_destination(output, arguments.path);
  const Blueprint blueprint = training.load(arguments, kAnySteps);
  const PlanSummary plan = with_progress("planning", [&] { return plan_model(blueprint, arguments.specialised()); });
  deliver(json ? plan_json(plan) : plan_text(plan), output);
}

}  // namespace tenon::cli
