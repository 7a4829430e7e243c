// A model is compiled for the usual run: defaults left as they are, and sizes that meet in a broadcast equal. A run
// that is not usual gets an executable of its own, compiled when it first comes.
#include "driver/model.h"

#include <algorithm>
#include <chrono>
#include <list>
#include <mutex>
#include <utility>

#include "backend/cpu/llvm/codegen.h"
#include "driver/compilation.h"
#include "driver/drawing.h"
#include "driver/executable.h"
#include "ir/print.h"

#include "opt/specialize.h"
#include "support/error.h"
#include "support/text.h"

namespace tenon {
namespace {

constexpr size_t kMostUnusualExecutables = 8;

/// One size of one input.
struct Axis {
  size_t input;
  size_t axis;
};

std::map<std::string, Axis> symbol_sources(const Graph& graph) {
  std::map<std::string, Axis> sources;
  for (size_t input = 0; input < graph.inputs().size(); ++input) {
    const Shape& shape = graph[graph.inputs()[input].node].shape();
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const Atom* atom = shape[axis].atom();
      if (atom != nullptr && atom->kind == Atom::Kind::symbol) sources.emplace(atom->name, Axis{input, axis});
    }
  }
  return sources;
}

Graph with_dims(const Graph& graph, const SymbolValues& dims) {
  const std::map<std::string, Axis> sources = symbol_sources(graph);
  Assumptions assumptions;
  for (const auto& [name, value] : dims) {
    if (!sources.contains(name)) {
      fail("the model has no size named '{}'; {}", name,
           sources.empty()
               ? "all its sizes are fixed"
               : "its named sizes are " + join(sources, ", ", [](const auto& entry) { return entry.first; }));
    }
    if (value < 0) fail("the size '{}' cannot be {}", name, value);
    assumptions.symbols[name] = value;
  }
  return specialize(graph, assumptions);
}

/// Whether the input's default can stand in the graph as a constant.
bool can_default(const Graph& graph, const Input& input) {
  return input.default_value && static_extents(graph[input.node].shape());
}

Assumptions usual_assumptions(const Graph& graph) {
  Assumptions assumptions{symbols_that_meet(graph)};
  for (const Input& input : graph.inputs()) {
    if (can_default(graph, input)) assumptions.defaulted.insert(input.name);
  }
  return assumptions;
}

Graph usual_graph(const Graph& source, const CompileOptions& options) {
  const Graph graph = with_dims(source, options.dims);
  return specialize(graph, usual_assumptions(graph));
}

/// Throws an `Error` if a constant lies in a file that has been written to since it was opened.
void require_intact(const Graph& graph) {
  for (int32_t index = 0; index < graph.size(); ++index) {
    if (graph[{index}].tensor.is_intact()) continue;
    fail(
        "these inputs replace a default or broadcast a size of 1, for which the model must be compiled again, but its "
        "file has changed");
  }
}

bool same_values(const Tensor& first, const Tensor& second) {
  return first.extents() == second.extents() && std::equal(first.data(), first.data() + first.bytes(), second.data());
}

/// How a run departs from the usual.
struct Departure {
  bool unequal_sizes = false;
  std::set<std::string> given_defaults;

  bool operator==(const Departure&) const = default;
};

}  // namespace

struct Model::State {
  CompileOptions options;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Input> defaults;  ///< For each input.
  std::vector<bool> folded;     ///< For each input, whether the usual executable holds its default as a constant.
  Assumptions usual;
  std::map<std::string, Axis> symbols;
  std::shared_ptr<const Executable> executable;

  std::mutex mutex;                                                            ///< Guards the rest.
  Graph source;                                                                ///< Kept only if a run could be unusual.
  std::list<std::pair<Departure, std::shared_ptr<const Executable>>> unusual;  ///< The last used first.
  Stats stats;

  std::shared_ptr<const Executable> compile(const Graph& graph, const Assumptions& assumptions) {
    const auto start = std::chrono::steady_clock::now();
    auto result = std::make_shared<const Executable>(specialize(graph, assumptions), options);
    stats.compiled += result->summary().kernels;
    stats.compile_seconds += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    return result;
  }

  std::shared_ptr<const Executable> executable_for(const Departure& departure) {
    const std::scoped_lock lock(mutex);
    const auto known = std::ranges::find(unusual, departure, [](const auto& entry) { return entry.first; });
    if (known != unusual.end()) {
      unusual.splice(unusual.begin(), unusual, known);
    } else {
      require_intact(source);
      Assumptions assumptions = usual;
      if (departure.unequal_sizes) assumptions.symbols.clear();
      for (const std::string& name : departure.given_defaults) assumptions.defaulted.erase(name);
      unusual.emplace_front(departure, compile(source, assumptions));
      if (unusual.size() > kMostUnusualExecutables) unusual.pop_back();
    }
    return unusual.front().second;
  }

  /// The feed for each input, or null where there is none.
  std::vector<const Tensor*> match(std::span<const NamedTensor> feeds) const {
    std::vector<const Tensor*> given(inputs.size());
    for (const auto& [name, tensor] : feeds) {
      const auto port = std::ranges::find(inputs, name, &Port::name);
      if (port == inputs.end()) {
        fail("the model has no input named '{}'; {}", name,
             inputs.empty() ? "it takes none" : "its inputs are " + join(inputs, ", ", [](const Port& input) {
                                                  return "'" + input.name + "'";
                                                }));
      }
      if (tensor.dtype() != port->type.dtype)
        fail("input '{}' must be {}, but is {}", name, to_string(port->type),
             describe(tensor.dtype(), tensor.extents()));
      if (std::exchange(given[port - inputs.begin()], &tensor) != nullptr) fail("input '{}' is given twice", name);
    }
    return given;
  }

  /// Whether the sizes are as assumed. Inputs of the wrong rank count as usual, since any executable refuses them.
  bool has_usual_sizes(const std::vector<const Tensor*>& given) const {
    SymbolValues values;
    for (const auto& [name, place] : symbols) {
      if (place.axis >= given[place.input]->extents().size()) return true;
      values[name] = given[place.input]->extents()[place.axis];
    }
    return std::ranges::all_of(
        usual.symbols, [&](const auto& entry) { return substitute(entry.second, values) == values.at(entry.first); });
  }

  /// Completes `given` with defaults, drops those that are constants, and tells how the run departs from the usual.
  Departure settle(std::vector<const Tensor*>& given) const {
    Departure departure;
    for (size_t input = 0; input < given.size(); ++input) {
      const Input& fallback = defaults[input];
      if (given[input] == nullptr && !fallback.default_value)
        fail("input '{}' is missing; it must be {}", fallback.name, to_string(inputs[input].type));
      if (given[input] != nullptr && fallback.pinned && !same_values(*given[input], *fallback.default_value)) {
        fail("input '{}' decides the model's shapes, so it can have no value but its default", fallback.name);
      }
      if (folded[input] && fallback.pinned) given[input] = nullptr;
      if (folded[input] && given[input] != nullptr) departure.given_defaults.insert(fallback.name);
      if (!folded[input] && given[input] == nullptr) given[input] = &*fallback.default_value;
    }
    departure.unequal_sizes = !usual.symbols.empty() && !has_usual_sizes(given);
    std::erase(given, nullptr);
    return departure;
  }
};

Model::Model(const Graph& graph, const CompileOptions& options) : state_(std::make_unique<State>()) {
  State& state = *state_;
  state.options = options;
  Graph source = with_dims(graph, options.dims);
  for (size_t position = 0; position < source.inputs().size(); ++position) {
    const Input& input = source.inputs()[position];
    if (input.default_value && (input.pinned || !can_default(source, input)))
      source.set_default(position, input.default_value->clone());
    state.inputs.push_back({input.name, source[input.node].type, input.default_value.has_value()});
    state.folded.push_back(can_default(source, input));
  }
  for (const Output& output : source.outputs()) state.outputs.push_back({output.name, source[output.node].type});
  state.defaults = source.inputs();
  state.usual = usual_assumptions(source);
  state.symbols = symbol_sources(source);
  state.executable = state.compile(source, state.usual);
  if (!state.usual.symbols.empty() || !state.usual.defaulted.empty()) state.source = std::move(source);
  state.stats.kernels = plan().kernels;
  state.stats.fallback_nodes = plan().fallback_nodes;
  state.options.dump = nullptr;
}

Model::Model(Model&&) noexcept = default;
Model::~Model() = default;

const std::vector<Port>& Model::inputs() const { return state_->inputs; }
const std::vector<Port>& Model::outputs() const { return state_->outputs; }
const PlanSummary& Model::plan() const { return state_->executable->summary(); }
int Model::threads() const { return state_->executable->threads(); }

Stats Model::stats() const {
  const std::scoped_lock lock(state_->mutex);
  return state_->stats;
}

std::vector<Tensor> Model::run(std::span<const NamedTensor> feeds, std::vector<StepTime>* profile) const {
  std::vector<const Tensor*> given = state_->match(feeds);
  const Departure departure = state_->settle(given);
  if (departure == Departure{}) return state_->executable->run(given, profile);
  if (profile != nullptr)
    fail("these inputs replace a default or broadcast a size of 1, so they do not run the plan that is profiled");
  return state_->executable_for(departure)->run(given, nullptr);
}

PlanSummary plan_model(const Graph& graph, const CompileOptions& options) {
  return summarize(compile_graph(usual_graph(graph, options), options), options);
}

std::string emit_text(const Graph& graph, const CompileOptions& options, Stage stage) {
  const Compilation compilation = compile_graph(usual_graph(graph, options), options);
  if (stage == Stage::ir) return print(compilation.graph);
  if (stage == Stage::dot || stage == Stage::svg) {
    const Diagram diagram = diagram_of(compilation, summarize(compilation, options));
    return stage == Stage::dot ? draw_dot(diagram) : draw_svg(diagram);
  }
  const cpu::CodeForm form = stage == Stage::llvm ? cpu::CodeForm::llvm_ir : cpu::CodeForm::assembly;
  std::string text;
  for (size_t number = 0; number < compilation.kernels.size(); ++number) {
    const kernel::Kernel& kernel = compilation.kernels[number];
    if (number > 0) text += '\n';
    text += stage == Stage::kernel ? kernel_name(number) + ": " + print(kernel)
                                   : cpu::compile_kernel(kernel, kernel_name(number), compilation.target, form);
  }
  return text;
}

}  // namespace tenon
