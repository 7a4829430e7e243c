// `tenon compare`: names the first node whose compiled value is not the interpreter's, or not the one that was saved.
#include <algorithm>

#include "cli/commands.h"
#include "cli/comparison_report.h"
#include "cli/console.h"
#include "cli/inputs.h"
#include "driver/checkpoint.h"
#include "driver/feeds.h"
#include "formats/tensor_file.h"
#include "support/display.h"
#include "support/error.h"

namespace tenon::cli {
namespace {

std::vector<NamedTensor> read_saved(const std::string& path) {
  TensorFile file = read_tensor_file(path);
  if (file.format == TensorFormat::npy)
    fail("{} holds one array without a name; --against needs an npz or safetensors file", path);
  return std::move(file.tensors);
}

/// Random inputs could not give the saved values, so without `-i` the same file must hold the inputs.
std::vector<NamedTensor> saved_feeds(const Blueprint& blueprint, const std::vector<NamedTensor>& saved,
                                     const std::string& path) {
  std::vector<NamedTensor> feeds;
  for (const Port& port : blueprint.inputs) {
    const auto found = std::ranges::find(saved, port.name, &NamedTensor::name);
    if (found != saved.end()) {
      feeds.push_back({port.name, convert_feed(port, found->tensor)});
    } else if (!port.has_default && !port.is_optional) {
      fail("{} lacks the input '{}'; give the inputs that its values came from with -i", path, port.name);
    }
  }
  return feeds;
}

/// Each cache of a language model is copied and interpreted whole, so it gets a short context unless one is set.
void shorten_context(ModelArguments& arguments) {
  constexpr int64_t kContext = 256;
  if (!is_checkpoint(arguments.path) || arguments.program.constants.contains("context")) return;
  const int64_t longest =
      std::stoll(read_checkpoint(arguments.path, arguments.program).options.constants.at("context"));
  arguments.program.constants["context"] = std::to_string(std::min(longest, kContext));
}

void give_verdict(const Comparison& comparison) {
  if (comparison.difference) fail("the first difference is at {}", comparison.difference->culprit.source.label);
  for (const Birth& birth : comparison.births) {
    if (birth.kind == NonFinite::nan && !birth.output.empty())
      fail("output '{}' has a NaN, which is born at {}", birth.output, birth.site.source.label);
  }
}

}  // namespace

void compare_command(Parser& parser) {
  ModelArguments arguments;
  InputArguments inputs;
  CompareOptions criteria;
  std::string against;
  bool json = false;
  bool lists_all = false;
  inputs.declare(parser);
  parser.add({"--against", "FILE",
              "Compare with the arrays of an npz or safetensors file, by the model's names for its values"},
             against);
  parser.add({"--rtol", "X", "The error that is allowed, as a part of an element's scale; 1e-3 for a model in f32"},
             [&](const std::string& text) { criteria.relative = real_number("--rtol", text); });
  parser.add({"--atol", "X", "The error that is allowed beside that; 1e-6 by default"},
             [&](const std::string& text) { criteria.absolute = real_number("--atol", text); });
  parser.flag("--all", "List every value that was compared, not only the outputs", lists_all);
  parser.flag("--json", "Write JSON, with every value", json);
  arguments.declare_model(parser, kInputDimHelp);
  arguments.declare_compilation(parser);
  parser.parse();

  shorten_context(arguments);
  const Blueprint blueprint = arguments.load();
  if (!against.empty()) criteria.saved = read_saved(against);
  const std::vector<NamedTensor> feeds = criteria.saved && inputs.files.empty()
                                             ? saved_feeds(blueprint, *criteria.saved, against)
                                             : inputs.feeds(blueprint, arguments);
  const Comparison comparison =
      with_progress("comparing", [&] { return compare_model(blueprint, arguments.options, feeds, criteria); });
  if (!comparison.unmatched.empty())
    note(fmt::format("note: left out {} of {} that no output of Tenon's is computed from, such as '{}'",
                     counted(std::ssize(comparison.unmatched), "array"), against, comparison.unmatched[0]));
  print(json ? comparison_json(comparison) : comparison_text(comparison, lists_all ? Listing::all : Listing::outputs));
  give_verdict(comparison);
}

}  // namespace tenon::cli
