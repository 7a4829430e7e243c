#include "driver/compiled_graph.h"

#include <algorithm>
#include <chrono>

#include "driver/backends.h"
#include "support/error.h"

namespace tenon {
namespace {

constexpr size_t kMostUnusualExecutables = 8;

Graph with_dims(const Graph& graph, const SymbolValues& dims) {
  return specialize(graph, {.symbols = {dims.begin(), dims.end()}});
}

/// Whether the input's default can stand in the graph as a constant.
bool can_default(const Graph& graph, const Input& input) {
  return input.default_value && static_extents(graph[input.node].shape());
}

/// Throws an `Error` if a constant lies in a file that has been written to since it was opened.
void require_intact(const Graph& graph) {
  for (int32_t index = 0; index < graph.size(); ++index) {
    const Node& node = graph[{index}];
    if (node.control) std::ranges::for_each(node.control->blocks, require_intact);
    if (node.tensor.is_intact()) continue;
    fail(
        "these inputs replace a default or broadcast a size of 1, for which the model must be compiled again, but its "
        "file has changed");
  }
}

}  // namespace

Assumptions usual_assumptions(const Graph& graph) {
  Assumptions assumptions{symbols_that_meet(graph)};
  for (const Input& input : graph.inputs()) {
    if (can_default(graph, input)) assumptions.defaulted.insert(input.name);
  }
  return assumptions;
}

Graph usual_graph(const Graph& graph, const SymbolValues& dims) {
  const Graph fixed = with_dims(graph, dims);
  return specialize(fixed, usual_assumptions(fixed));
}

CompiledGraph::CompiledGraph(const Graph& graph, const CompileOptions& options, Commons& commons)
    : options_(options), commons_(commons) {
  Graph source = with_dims(graph, options.dims);
  usual_ = usual_assumptions(source);
  for (size_t position = 0; position < source.inputs().size(); ++position) {
    const Input& input = source.inputs()[position];
    folded_.push_back(can_default(source, input));
    if (input.default_value && !folded_.back()) source.set_default(position, input.default_value->clone());
    const Shape& shape = source[input.node].shape();
    for (size_t axis = 0; axis < shape.size() && !usual_.symbols.empty(); ++axis) {
      const Atom* atom = shape[axis].atom();
      if (atom != nullptr && atom->kind == Atom::Kind::symbol) symbols_.emplace(atom->name, Axis{position, axis});
    }
  }
  inputs_ = source.inputs();
  executable_ = compile(source, usual_);
  if (!usual_.symbols.empty() || !usual_.defaulted.empty()) source_ = std::move(source);
  options_.dump = nullptr;
}

std::shared_ptr<const Executable> CompiledGraph::compile(const Graph& graph, const Assumptions& assumptions) const {
  if (backend_of(options_).load == nullptr)
    fail("the back end '{0}' runs no model itself; `tenon emit {0}` writes a script that does", options_.backend);
  const auto start = std::chrono::steady_clock::now();
  std::shared_ptr<const Executable> result =
      backend_of(options_).load(specialize(graph, assumptions), options_, commons_);
  commons_.costs.seconds += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return result;
}

std::shared_ptr<const Executable> CompiledGraph::executable_for(const Departure& departure) const {
  const std::scoped_lock lock(mutex_);
  const auto known = std::ranges::find(unusual_, departure, [](const auto& entry) { return entry.first; });
  if (known != unusual_.end()) {
    unusual_.splice(unusual_.begin(), unusual_, known);
  } else {
    require_intact(source_);
    Assumptions assumptions = usual_;
    if (departure.unequal_sizes) assumptions.symbols.clear();
    for (const std::string& name : departure.given_defaults) assumptions.defaulted.erase(name);
    unusual_.emplace_front(departure, compile(source_, assumptions));
    if (unusual_.size() > kMostUnusualExecutables) unusual_.pop_back();
  }
  return unusual_.front().second;
}

// Inputs of the wrong rank count as usual, since any executable refuses them.
bool CompiledGraph::has_usual_sizes(const std::vector<const Tensor*>& given) const {
  SymbolValues values;
  for (const auto& [name, place] : symbols_) {
    if (place.axis >= given[place.input]->extents().size()) return true;
    values[name] = given[place.input]->extents()[place.axis];
  }
  return std::ranges::all_of(
      usual_.symbols, [&](const auto& entry) { return substitute(entry.second, values) == values.at(entry.first); });
}

// Completes `given` with defaults, and drops those that are constants.
CompiledGraph::Departure CompiledGraph::settle(std::vector<const Tensor*>& given) const {
  Departure departure;
  for (size_t position = 0; position < given.size(); ++position) {
    const Input& input = inputs_[position];
    // The model sees to it that a pinned input has no other value.
    if (folded_[position] && input.pinned) given[position] = nullptr;
    if (folded_[position] && given[position] != nullptr) departure.given_defaults.insert(input.name);
    if (!folded_[position] && given[position] == nullptr) given[position] = &input.default_value.value();
  }
  departure.unequal_sizes = !has_usual_sizes(given);
  std::erase(given, nullptr);
  return departure;
}

std::vector<Tensor> CompiledGraph::run(std::vector<const Tensor*> given, const RunOptions& options) const {
  const Departure departure = settle(given);
  if (departure == Departure{}) return executable_->run(given, options);
  return executable_for(departure)->run(given, options);
}

}  // namespace tenon
