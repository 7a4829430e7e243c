// `tenon chat`. Downloading and tokenising are the Python package's part, so after its options the command goes on
// there.
#include <unistd.h>

#include <algorithm>
#include <cfloat>
#include <cstdlib>

#include "cli/commands.h"
#include "cli/split_arguments.h"
#include "driver/options.h"
#include "lang/language.h"
#include "support/error.h"

namespace tenon::cli {
namespace {

constexpr const char* kNeed = "chat needs Tenon's Python package: in Tenon's checkout, run pip install '.[chat]'";

/// Its arguments are `kNeed`, then KEYWORD=VALUE for each option. Nothing is imported from the current folder.
constexpr const char* kScript = R"(import sys
sys.path[:] = filter(None, sys.path)
try:
    from tenon.generation.command import main
except ImportError:
    sys.exit(f"tenon: {sys.argv[1]}\n{sys.executable} lacks it; TENON_PYTHON can name another Python.")
sys.exit(main(sys.argv[2:]))
)";

/// Gives an option's value as Python is to get it, or throws a `UsageError`.
using Check = std::function<std::string(const std::string& option, const std::string& text)>;

Check whole(uint64_t least, uint64_t most) {
  return [=](const std::string& option, const std::string& text) {
    return std::to_string(whole_number(option, text, least, most));
  };
}

Check real(const Interval& interval) {
  return [=](const std::string& option, const std::string& text) {
    return fmt::format("{}", real_number(option, text, interval));
  };
}

std::string assignment(const std::string& option, const std::string& text) {
  if (text.find('=') == std::string::npos || text[0] == '=') misuse("{} takes CONST=VALUE, but got '{}'", option, text);
  return text;
}

std::vector<std::string> read_options(Parser& parser) {
  std::vector<std::string> given;
  const auto add = [&](const Option& option, const Check& check = nullptr) {
    const std::string name = option.names.substr(option.names.find("--"));
    std::string keyword = name.substr(2);
    std::ranges::replace(keyword, '-', '_');
    parser.add(option, [&given, check, name, keyword](const std::string& text) {
      given.push_back(keyword + "=" + (check ? check(name, text) : text));
    });
  };
  const auto add_choice = [&](const char* name, const std::string& help, const std::vector<std::string>& choices) {
    add(choice({name, "NAME", help}, fmt::format("choice of {}", name), choices));
  };
  std::string model;
  bool no_cache = false;
  bool no_fallback = false;
  parser.add({"NAME_OR_PATH", "", "A model on the Hugging Face Hub, its folder, a GGUF file or a program"}, model);
  add({"-p,--prompt", "TEXT", "Answer this once; else each line of standard input is a turn"});
  add({"--system", "TEXT", "The system message"});
  add({"--temperature", "T", "Divides the logits; 0 takes the likeliest token"}, real({}));
  add({"--top-k", "N", "Choose among the N likeliest tokens"}, whole(0, INT64_MAX));
  add({"--top-p", "P", "Choose among the likeliest tokens that add up to P"},
      real({DBL_MIN, 1, "a number above 0 and at most 1"}));
  add({"--seed", "N", "Makes the choices repeatable"}, whole(0, UINT64_MAX));
  add({"--max-tokens", "N", "The most tokens in an answer"}, whole(0, INT64_MAX));
  add({"--context", "N", "The most tokens in all; by default, the model's own limit"}, whole(1, INT32_MAX));
  add_choice("--kv-cache", "How keys and values are stored", lang::cache_type_names());
  add({"--weights", "FILE", "The parameters of a program"});
  add({"--graph", "NAME", "The graph to take from a program that has several"});
  add({"--set", "CONST=VALUE", "Another value for a constant of the model's program"}, assignment);
  add({"--threads", "N", "Threads to use; by default, as many as the process may run"}, whole(0, INT32_MAX));
  add_choice("--quantize", "How the matrices of products are stored", quantization_names());
  add_choice("--precision", "The operands of products", precision_names());
  add_choice("--backend", "What runs the model", backend_names());
  add_choice("--target", "The instruction set", target_names());
  add_choice("--disable-pass", "Skip a pass", pass_names());
  add_choice("--dump-after", "Show the graph after a pass, on standard error", pass_names());
  add({"--plugin", "FILE", "A shared library with operators or back ends"});
  add_choice("--parallel", "How the ranks of mpirun divide the model", dist::parallel_names());
  add({"--memory", "SIZE", "The most that a rank may need for weights, cache and arena, such as 8GB"},
      [](const std::string& option, const std::string& text) { return std::to_string(byte_amount(option, text)); });
  parser.flag("--no-cache", "Neither read nor write the disk cache of kernels", no_cache);
  parser.flag("--no-fallback", "Fail rather than leave any node to the interpreter", no_fallback);
  parser.parse();
  given.push_back("name=" + model);
  if (no_cache) given.emplace_back("no_cache=true");
  if (no_fallback) given.emplace_back("no_fallback=true");
  return given;
}

}  // namespace

void chat_command(Parser& parser) {
  const std::vector<std::string> options = read_options(parser);
  const char* chosen = std::getenv("TENON_PYTHON");
  const char* python = chosen != nullptr && *chosen != '\0' ? chosen : "python3";
  std::vector<const char*> arguments = {python, "-c", kScript, kNeed};
  for (const std::string& option : options) arguments.push_back(option.c_str());
  arguments.push_back(nullptr);
  execvp(python, const_cast<char* const*>(arguments.data()));
  fail("{}\n'{}' cannot be run; TENON_PYTHON can name another Python.", kNeed, python);
}

}  // namespace tenon::cli
