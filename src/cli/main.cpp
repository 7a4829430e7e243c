#include "cli/main.h"

#include <array>
#include <csignal>
#include <new>

#include "cli/commands.h"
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

struct Command {
  const char* name;
  const char* summary;
  void (*perform)(Parser&);
};

constexpr Command kCommands[] = {
    {"run", "Compile a model and run it", run_command},
    {"check", "Check a model without compiling it, and show its signature", check_command},
    {"plan", "Show the kernels, fusion and memory that a model compiles to", plan_command},
    {"bench", "Measure a model's compile time, latency and memory", bench_command},
    {"compare", "Name the first node whose compiled value is not the interpreter's", compare_command},
    {"pack", "Put a model and all that it reads into one portable file", pack_command},
    {"build", "Make a library or a program that needs only the C library", build_command},
    {"train", "Train a program by its 'train' block", train_command},
    {"chat", "Generate text with a language model", chat_command},
    {"expr", "Apply a formula to arrays", expr_command},
    {"emit", "Show a model at one stage of compilation", emit_command},
    {"fmt", "Rewrite source files in the standard layout", fmt_command},
    {"repl", "Evaluate the language line by line", repl_command},
    {"doctor", "Check the installation, and say how to get what is missing", doctor_command},
    {"cache", "Show or clear the cache of compiled kernels", cache_command},
};

std::string overview() {
  Table table("<<");
  for (const Command& command : kCommands) table.add({command.name, command.summary});
  return fmt::format(
      "Tenon compiles tensor models to native code.\n"
      "Usage: tenon COMMAND [OPTIONS]\n\nCommands:\n{}\n"
      "'tenon COMMAND --help' lists a command's options, and 'tenon --version' shows the version.\n",
      table.text());
}

/// Sets `help` to the command line that explains the usage, as soon as the command is known.
void dispatch(std::span<const char* const> arguments, std::string& help) {
  const std::string first = arguments[0];
  if (first == "--version") return print("tenon " TENON_VERSION "\n");
  if (first == "help" && arguments.size() > 1) return dispatch(std::array{arguments[1], "--help"}, help);
  if (first == "--help" || first == "-h" || first == "help") return print(overview());
  const Command& command = row_named("command", first, kCommands);
  help = fmt::format("tenon {} --help", command.name);
  Parser parser(command.name, command.summary, arguments.subspan(1));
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
