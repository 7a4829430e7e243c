// `tenon run`: compiles a model and runs it once.
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/inputs.h"
#include "cli/outputs.h"
#include "driver/feeds.h"

namespace tenon::cli {
namespace {

std::vector<NamedTensor> run_once(const Model& model, std::span<const NamedTensor> feeds) {
  const Progress progress("running");
  std::vector<NamedTensor> outputs;
  for (Tensor& result : model.run(feeds)) outputs.push_back({model.outputs()[outputs.size()].name, std::move(result)});
  return outputs;
}

}  // namespace

void run_command(Parser& parser) {
  ModelArguments arguments;
  InputArguments inputs;
  std::vector<std::string> output_files;
  inputs.declare(parser);
  parser.add({"-o,--output", "[NAME=]FILE", "An output to an npy file, or all to an npz or safetensors bundle"},
             output_files);
  arguments.declare_model(parser, kInputDimHelp);
  arguments.declare_compilation(parser);
  parser.parse();

  const Blueprint blueprint = arguments.load();
  const std::vector<Destination> destinations = destinations_of(output_files, blueprint.outputs, arguments.path);
  const std::vector<NamedTensor> feeds = inputs.feeds(blueprint, arguments);
  const std::vector<NamedTensor> outputs = run_once(arguments.compile(blueprint), feeds);
  if (destinations.empty()) return print(summarise(outputs));
  write_outputs(destinations, outputs);
}

}  // namespace tenon::cli
