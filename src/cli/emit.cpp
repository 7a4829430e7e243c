// `tenon emit`: shows a model at one stage of compilation.
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/model_arguments.h"
#include "cli/train_arguments.h"
#include "driver/scripts.h"

namespace tenon::cli {
namespace {

struct Format {
  const char* name;
  Stage stage = Stage::ir;
  bool is_script = false;  ///< The back end of that name writes it, in Python.
};

constexpr Format kFormats[] = {
    {"ir", Stage::ir},
    {"kernel", Stage::kernel},
    {"llvm", Stage::llvm},
    {"asm", Stage::assembly},
    {"dot", Stage::dot},
    {"svg", Stage::svg},
    {"mlir", Stage::mlir},
    {"cuda", Stage::cuda},
    {"glsl", Stage::glsl},
    {"spirv", Stage::spirv_text},
    {.name = "torch", .is_script = true},
    {.name = "triton", .is_script = true},
};

void emit_script(const Blueprint& blueprint, CompileOptions options, const char* backend, const std::string& output) {
  options.backend = backend;
  if (output.empty() || output == "-")
    return print(with_progress("compiling", [&] { return script_text(blueprint, options); }));
  with_progress("compiling", [&] { write_script(blueprint, options, output); });
}

}  // namespace

void emit_command(Parser& parser) {
  ModelArguments arguments;
  TrainArguments training;
  Format chosen = kFormats[0];
  std::string output;
  parser.add(choice({"FORMAT", "", "What to write"}, "format", row_names(kFormats)),
             [&](const std::string& text) { chosen = row_named("format", text, kFormats); });
  parser.add({"-o,--output", "FILE", "Write to a file instead of standard output"}, output);
  arguments.declare_model(parser, "Compile for this size alone");
  arguments.declare_compilation(parser);
  training.declare_optional(parser);
  parser.parse();

  if (chosen.stage == Stage::spirv_text && !output.empty() && output != "-" && !output.ends_with(".spvasm"))
    chosen.stage = Stage::spirv;
  check_destination(output, arguments.path);
  const Blueprint blueprint = training.load_to_inspect(arguments);
  if (chosen.is_script) return emit_script(blueprint, arguments.specialised(), chosen.name, output);
  deliver(with_progress("compiling", [&] { return emit_text(blueprint, arguments.specialised(), chosen.stage); }),
          output);
}

}  // namespace tenon::cli
