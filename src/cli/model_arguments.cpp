#include "cli/model_arguments.h"

#include <limits>

#include "cli/console.h"
#include "driver/feeds.h"
#include "driver/load.h"
#include "plugin/library.h"
#include "support/error.h"
#include "support/text.h"

namespace tenon::cli {
namespace {

constexpr int kMaxThreads = 1024;
constexpr size_t kLongestList = 40;

}  // namespace

void ModelArguments::declare_model(Parser& parser, const std::string& dim_help) {
  declare_source(parser);
  parser.add({"--dim", "NAME=SIZE", dim_help}, [this](const std::string& text) {
    const size_t equals = text.rfind('=');
    if (equals == std::string::npos || equals == 0) misuse("--dim takes NAME=SIZE, but got '{}'", text);
    const std::string name = text.substr(0, equals);
    dims[name] = whole_number("--dim " + name, text.substr(equals + 1), 0, std::numeric_limits<int64_t>::max());
  });
}

void ModelArguments::declare_source(Parser& parser) {
  parser.add({"MODEL", "", "A source file (.tn or .th), an ONNX file, a language model, a pack or a built library"},
             path);
  parser.add({"--graph", "NAME", "The graph to take from a source file that has several"}, program.graph);
  parser.add({"--weights", "FILE",
              "The parameters of a source file, as safetensors, GGUF or npz; or a built library's weights"},
             program.weights);
  parser.add({"--set", "CONST=VALUE", "Another value for a constant of a source file"},
             [this](const std::string& text) {
               const size_t equals = text.find('=');
               if (equals == std::string::npos || equals == 0) misuse("--set takes CONST=VALUE, but got '{}'", text);
               program.constants[text.substr(0, equals)] = text.substr(equals + 1);
             });
  parser.add(choice({"--kv-cache", "TYPE", "How caches are stored"}, "type of cache", lang::cache_type_names()),
             program.kv_cache);
  declare_seed(parser);
  declare_plugins(parser);
}

void ModelArguments::declare_plugins(Parser& parser) {
  parser.add({"--plugin", "FILE", "A shared library with operators or back ends"},
             [this](const std::string& text) { load_plugin(text, options.plugins, program.operators); });
}

void ModelArguments::declare_seed(Parser& parser) {
  parser.add({"--seed", "N", "The seed of parameters without --weights, and of inputs without -i"},
             [this](const std::string& text) {
               program.seed = whole_number("--seed", text, 0, std::numeric_limits<uint64_t>::max());
             });
}

void ModelArguments::declare_compilation(Parser& parser) {
  parser.add({"--threads", "N", "Threads to use; by default, as many as the process may run"},
             [this](const std::string& text) { options.threads = whole_number("--threads", text, 0, kMaxThreads); });
  parser.add(choice({"--backend", "NAME", "What runs the model"}, "back end", backend_names()), options.backend);
  parser.add(choice({"--target", "NAME", "The instruction set"}, "target", target_names()), options.target);
  parser.add(
      choice({"--precision", "NAME", "The operands of products and convolutions"}, "precision", precision_names()),
      options.precision);
  parser.flag("--no-cache", "Neither read nor write the cache of compiled kernels", options.no_cache);
  parser.add(
      choice({"--quantize", "TYPE", "How the matrices of products are stored"}, "quantisation", quantization_names()),
      options.quantize);
  parser.flag("--no-fallback", "Fail rather than leave any node to the interpreter", options.no_fallback);
  parser.add(choice({"--disable-pass", "NAME", "Skip a pass"}, "pass", pass_names()), options.disabled_passes);
  parser.add(choice({"--dump-after", "NAME", "Show the graph after a pass, on standard error"}, "pass", pass_names()),
             options.dump_after);
  options.dump = [](const std::string& pass, const std::string& text) {
    note(fmt::format("# after {}\n{}", pass, text));
  };
}

Blueprint ModelArguments::load() const {
  const Progress progress("loading");
  Blueprint blueprint = load_model(path, program);
  check_dims(blueprint.inputs);
  return blueprint;
}

void ModelArguments::check_dims(std::span<const Port> inputs) const {
  const std::set<std::string> names = size_names(inputs);
  for (const auto& [name, size] : dims) {
    if (names.contains(name)) continue;
    fail("the model has no size named '{}'; {}", name,
         names.empty() ? "all of its sizes are fixed" : "it has " + quoted_list({names.begin(), names.end()}));
  }
}

CompileOptions ModelArguments::specialised() const {
  CompileOptions fixed = options;
  fixed.dims = dims;
  return fixed;
}

Model ModelArguments::compile(const Blueprint& blueprint) const {
  const Progress progress("compiling");
  return {blueprint, options};
}

std::string quoted_list(const std::vector<std::string>& names) {
  if (names.empty()) return "none";
  const auto shown = std::span(names).first(std::min(names.size(), kLongestList));
  const std::string text = join(shown, ", ", [](const std::string& name) { return fmt::format("'{}'", name); });
  return shown.size() == names.size() ? text : fmt::format("{} and {} more", text, names.size() - shown.size());
}

}  // namespace tenon::cli
