// `tenon pack`: puts a model and all that it reads into one file.
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/model_arguments.h"
#include "driver/packing.h"

namespace tenon::cli {

void pack_command(Parser& parser) {
  ModelArguments arguments;
  std::string output;
  parser.add({"-o,--output", "FILE", "The pack, such as model.tnpack"}, output);
  arguments.declare_source(parser);
  parser.parse();

  if (output.empty() || output == "-") misuse("say where the pack goes, as in -o model.tnpack");
  if (lang::is_source_path(output)) misuse("a pack cannot be named as a source file is; use .tnpack");
  check_destination(output, arguments.path);
  if (!arguments.program.weights.empty()) check_destination(output, arguments.program.weights);
  const Progress progress("packing");
  const Pack pack = pack_model(arguments.path, arguments.program);
  OutputFile file(output);
  write_pack(file, pack);
  file.commit();
}

}  // namespace tenon::cli
