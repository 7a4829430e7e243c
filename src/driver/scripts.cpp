#include "driver/scripts.h"

#include <filesystem>

#include "backend/torch/script.h"
#include "backend/triton/dialect.h"
#include "driver/compilation.h"
#include "driver/drafts.h"
#include "driver/float_mode.h"
#include "driver/prepared_weights.h"
#include "ir/rewrite.h"
#include "ir/state.h"
#include "ops/complex.h"
#include "opt/specialize.h"
#include "reference/interpreter.h"
#include "support/display.h"
#include "support/error.h"
#include "support/output_file.h"

namespace tenon {
namespace {

/// The most bytes of weights that a script holds by choice, and where there is no place beside it.
constexpr int64_t kSmallWeights = 64 << 10;
constexpr int64_t kMostInlineWeights = 16 << 20;

void require_plain(const Blueprint& blueprint) {
  for (const std::vector<Port>* ports : {&blueprint.inputs, &blueprint.outputs}) {
    for (const Port& port : *ports) {
      if (!port.is_single() || port.is_text)
        fail("'{}' is {}, but a script takes and gives only tensors of numbers", port.name, describe(port));
    }
  }
  if (const std::optional<Question>& question = blueprint.first.question) {
    fail("a script cannot compile as it runs, and this model has a jit region: {}{}", question->reason,
         question->size ? "; fixing its sizes with --dim may settle that" : "");
  }
}

/// The graph for every run: sizes that meet in a broadcast may differ, and defaults may be replaced unless its
/// structure rests on them.
Graph general_graph(const Graph& graph, const SymbolValues& dims) {
  Assumptions assumptions{.symbols = {dims.begin(), dims.end()}};
  for (const Input& input : graph.inputs()) {
    if (input.pinned && static_extents(graph[input.node].shape())) assumptions.defaulted.insert(input.name);
  }
  return specialize(graph, assumptions);
}

torch::Script script_of(Blueprint& blueprint, CompileOptions options) {
  fix_dims(blueprint, options.dims);
  require_plain(blueprint);
  const DefaultFloatMode mode;
  // Numbers read better in the code than among the weights, and PyTorch manages the memory.
  options.disabled_passes.insert(options.disabled_passes.end(), {"lift-scalars", "reuse-memory"});
  options.disabled_passes.emplace_back("claim");  // A script cannot call a plugin.
  // The plan would refuse whatever has no generator, which PyTorch runs.
  const auto fallback = options.no_fallback ? triton::Fallback::refused : triton::Fallback::pytorch;
  options.no_fallback = false;
  const Compilation compilation = plan_graph(general_graph(blueprint.first.graph, options.dims), options);

  torch::Interface interface{blueprint.inputs, blueprint.outputs};
  for (const auto& [name, graph] : blueprint.starts)
    interface.starts[state_name(name)] = interpret(lower_complex(graph), {})[0];
  // An ONNX model only hints at the types of its outputs.
  const Graph& source = blueprint.first.graph;
  for (size_t position = 0; position < interface.outputs.size(); ++position) {
    Type& type = interface.outputs[position].type = source[source.outputs()[position].node].type;
    for (Size& size : type.shape) size = substitute(size, options.dims);
  }
  return {compilation.schedule, interface, options.backend == "triton" ? triton::dialect(fallback) : torch::Dialect{}};
}

std::string text_with_weights(const torch::Script& script) {
  if (script.weights_bytes() > kMostInlineWeights) {
    fail(
        "{} of weights are too many for the script to hold, more than the {} MiB that it may; name a file with -o, and "
        "they are written beside it",
        quantity(static_cast<double>(script.weights_bytes()), "B"), kMostInlineWeights >> 20);
  }
  return script.text("");
}

}  // namespace

Graph make_prepared_weights(const Graph& graph) {
  PreparedWeights prepared({.no_cache = true});
  Graph result = rewrite(graph, [&](Rewriting& rewriting, NodeId id) {
    const Node& node = graph[id];
    if (!node.is(Composite::prepare)) return rewriting.to.add(rewriting.carry(id));
    Tensor tensor = Tensor::filled({node.type.dtype, 0}, evaluate(node.shape(), {}));
    prepared.add(graph, node, reinterpret_cast<char*>(tensor.mutable_data()));
    return rewriting.to.add({.op = Op::constant, .type = node.type, .tensor = tensor});
  });
  for (const std::function<void()>& job : std::move(prepared).jobs()) job();
  return result;
}

std::string script_text(Blueprint blueprint, const CompileOptions& options) {
  return text_with_weights(script_of(blueprint, options));
}

void write_script(Blueprint blueprint, const CompileOptions& options, const std::string& path) {
  const torch::Script script = script_of(blueprint, options);
  std::error_code missing;
  const bool is_stream = std::filesystem::is_other(path, missing);
  if (is_stream || script.weights_bytes() <= kSmallWeights) return write_file(path, text_with_weights(script));

  // The script looks beside the file that it really is.
  std::filesystem::path weights_path = std::filesystem::is_symlink(path, missing)
                                           ? std::filesystem::weakly_canonical(path, missing)
                                           : std::filesystem::path(path);
  if (weights_path.extension() == ".py") weights_path.replace_extension();
  weights_path += ".weights";
  OutputFile weights(weights_path);
  OutputFile text(path);
  script.write_weights([&](std::string_view bytes) { weights.write(bytes); });
  text.write(script.text(weights_path.filename()));
  weights.commit();
  text.commit();
}

}  // namespace tenon
