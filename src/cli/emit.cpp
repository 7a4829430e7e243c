// `tenon emit`: shows a model at one stage of compilation.
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/model_arguments.h"
#include "cli/train_arguments.h"
#include "support/text.h"

namespace tenon::cli {
namespace {

struct Format {
  const char* name;
  Stage stage;
};

constexpr Format kFormats[] = {
    {"ir", Stage::ir},   {"kernel", Stage::kernel}, {"llvm", Stage::llvm}, {"asm", Stage::assembly},
    {"dot", Stage::dot}, {"svg", Stage::svg},       {"mlir", Stage::mlir},
};

}  // namespace

void emit_command(Parser& parser) {
  ModelArguments arguments;
  TrainArguments training;
  Stage stage = Stage::ir;
  std::string output;
  parser.add({"FORMAT", "", "One of " + join(kFormats, ", ", [](const Format& format) { return format.name; })},
             [&](const std::string& text) { stage = row_named("format", text, kFormats).stage; });
  parser.add({"-o,--output", "FILE", "Write to a file instead of standard output"}, output);
  arguments.declare_model(parser, "Compile for this size alone");
  arguments.declare_compilation(parser);
  training.declare_optional(parser);
  parser.parse();

  check_destination(output, arguments.path);
  const Blueprint blueprint = training.load_to_inspect(arguments);
  deliver(with_progress("compiling", [&] { return emit_text(blueprint, arguments.specialised(), stage); }), output);
}

}  // namespace tenon::cli
