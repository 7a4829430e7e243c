// `tenon run`: compiles a model and runs it once.
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/inputs.h"
#include "cli/outputs.h"
#include "cli/split_arguments.h"
#include "dist/split_model.h"
#include "driver/feeds.h"

namespace tenon::cli {
namespace {

std::vector<NamedTensor> run_once(const dist::SplitModel& part, std::span<const NamedTensor> feeds) {
  const Progress progress("running");
  std::vector<NamedTensor> outputs;
  for (Tensor& result : part.run(feeds))
    outputs.push_back({part.model.outputs()[outputs.size()].name, std::move(result)});
  return outputs;
}

}  // namespace

void run_command(Parser& parser) {
  ModelArguments arguments;
  InputArguments inputs;
  std::vector<std::string> output_files;
  dist::SplitOptions split;
  inputs.declare(parser);
  parser.add({"-o,--output", "[NAME=]FILE", "An output to an npy file, or all to an npz or safetensors bundle"},
             output_files);
  arguments.declare_model(parser, kInputDimHelp);
  arguments.declare_compilation(parser);
  declare_split(parser, split);
  parser.parse();

  const dist::World* world = dist::world_for(split);
  const bool reports = world == nullptr || world->rank() == 0;
  const Blueprint blueprint = arguments.load();
  const std::vector<Destination> destinations =
      reports ? destinations_of(output_files, blueprint.outputs, arguments.path) : std::vector<Destination>();
  const std::vector<NamedTensor> feeds = inputs.feeds(blueprint, arguments);
  split.workload.sizes = sizes_in_feeds(blueprint.inputs, feeds);
  const dist::SplitModel part =
      with_progress("compiling", [&] { return dist::compile_split(blueprint, arguments.options, split); });
  if (world != nullptr && reports && split.parallel == "auto")
    note(fmt::format("note: {} ranks take a {} split", world->ranks(), part.split));
  const std::vector<NamedTensor> outputs = run_once(part, feeds);
  if (!reports) return;
  if (destinations.empty()) return print(summarise(outputs));
  write_outputs(destinations, outputs);
}

}  // namespace tenon::cli
