// `tenon plan`: shows what a model compiles to.
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/model_arguments.h"
#include "driver/report.h"

namespace tenon::cli {

void plan_command(Parser& parser) {
  ModelArguments arguments;
  bool json = false;
  std::string output;
  parser.flag("--json", "Write JSON, with every step", json);
  parser.add({"-o,--output", "FILE", "Write to a file instead of standard output"}, output);
  arguments.declare_model(parser, "Plan for this size alone");
  arguments.declare_compilation(parser);
  parser.parse();

  check_destination(output, arguments.path);
  const Blueprint blueprint = arguments.load();
  const PlanSummary plan = with_progress("planning", [&] { return plan_model(blueprint, arguments.specialised()); });
  deliver(json ? plan_json(plan) : plan_text(plan), output);
}

}  // namespace tenon::cli
