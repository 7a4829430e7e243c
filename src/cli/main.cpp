#include "cli/main.h"

#include <array>
#include <csignal>
#include <new>

#include "cli/commands.h"
#include "cli/completion.h"
#include "cli/console.h"
#include "lang/language.h"
#include "support/display.h"
#include "support/error.h"
#include "support/output_file.h"

namespace tenon::cli {
namespace {

constexpr int kSuccess = 0;
constexpr int kFailure = 1;
constexpr int kWrongUsage = 2;

constexpr Command kCommands[] = {
    {"run", "Compile a model and run it", run_command,
     "tenon run model.onnx --dim sequence_length=128\n"
     "tenon run model.onnx -i inputs.npz -o outputs.npz"},
    {"check", "Check a model without compiling it, and show its signature", check_command,
     "tenon check model.tn --parameters"},
    {"plan", "Show the kernels, fusion and memory that a model compiles to", plan_command,
     "tenon plan model.onnx --dim batch_size=1 --dim sequence_length=128"},
    {"bench", "Measure a model's compile time, latency and memory", bench_command,
     "tenon bench model.onnx -i inputs.npz --profile"},
    {"compare", "Name the first node whose compiled value is not the interpreter's", compare_command,
     "tenon compare model.onnx -i inputs.npz"},
    {"pack", "Put a model and all that it reads into one portable file", pack_command,
     "tenon pack model.tn --weights model.safetensors -o model.tnpack"},
    {"build", "Make a library or a program that needs only the C library", build_command,
     "tenon build model.onnx -o out/libmodel.so"},
    {"train", "Train a program by its 'train' block", train_command,
     "tenon train model.tn --data data.npz --validation 0.2 -o weights.safetensors"},
    {"chat", "Generate text with a language model", chat_command,
     "tenon chat model.gguf -p 'Why is the sky blue?' --max-tokens 100"},
    {"expr", "Apply a formula to arrays", expr_command, "tenon expr 'x * sigmoid(1.702 * x)' -i x=x.npy -o y.npy"},
    {"emit", "Show a model at one stage of compilation", emit_command, "tenon emit svg model.onnx -o model.svg"},
    {"fmt", "Rewrite source files in the standard layout", fmt_command, "tenon fmt --check model.tn"},
    {"repl", "Evaluate the language line by line", repl_command, "echo 'softmax([1.0, 2.0, 3.0])' | tenon repl"},
    {"doctor", "Check the installation, and say how to get what is missing", doctor_command, "tenon doctor"},
    {"cache", "Show or clear the cache of compiled kernels", cache_command, "tenon cache clear"},
    {"completion", "Write the script with which a shell completes this command", completion_command,
     "eval \"$(tenon completion bash)\""},
};

std::string overview() {
  Table table("<<");
  for (const Command& command : kCommands) table.add({command.name, command.summary});
  return fmt::format(
      "Tenon compiles tensor models to native code.\n"
      "Usage: tenon COMMAND [OPTIONS]\n\nCommands:\n{}\n"
      "'tenon COMMAND --help' has a command's options and an example, and 'tenon --version' shows the version.\n",
      table.text());
}

std::string examples_of(const Command& command) {
  std::string text = "Example:\n  ";
  for (const char letter : std::string_view(command.examples)) text += letter == '\n' ? "\n  " : std::string(1, letter);
  return text;
}

/// Sets `help` to the command line that explains the usage, as soon as the command is known.
void dispatch(std::span<const char* const> arguments, std::string& help) {
  const std::string first = arguments[0];
  if (first == "--version") return print("tenon " TENON_VERSION "\n");
  if (first == "__complete") return print(candidates(kCommands, arguments.subspan(1)));
  if (first == "help" && arguments.size() > 1) return dispatch(std::array{arguments[1], "--help"}, help);
  if (first == "--help" || first == "-h" || first == "help") return print(overview());
  const Command& command = row_named("command", first, kCommands);
  help = fmt::format("tenon {} --help", command.name);
  Parser parser(command.name, command.summary, arguments.subspan(1), examples_of(command));
  command.perform(parser);
}

}  // namespace

int main(int argc, const char* const* argv) {
  // A write that fails must return, so that unfinished files are removed.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  if (argc < 2) {
    note(overview());
    return kWrongUsage;
  }
  std::string help = "tenon --help";
  try {
    dispatch({argv + 1, argv + argc}, help);
    return kSuccess;
  } catch (const HelpShown&) {
    return kSuccess;
  } catch (const ClosedPipe&) {
    return kSuccess;
  } catch (const UsageError& error) {
    note(fmt::format("tenon: {}\nSee '{}'.", error.what(), help));
    return kWrongUsage;
  } catch (const lang::SourceError& error) {
    note(error.what());
  } catch (const Error& error) {
    note(fmt::format("tenon: {}", error.what()));
  } catch (const std::bad_alloc&) {
    note("tenon: out of memory");
  } catch (const std::exception& error) {
    note(fmt::format("tenon: {}\nThis is a fault in Tenon, not in the model.", error.what()));
  }
  return kFailure;
}

}  // namespace tenon::cli
