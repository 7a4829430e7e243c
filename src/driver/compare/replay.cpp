#include "driver/compare/replay.h"

#include <algorithm>
#include <set>

#include "driver/float_mode.h"
#include "driver/model.h"
#include "ir/block.h"
#include "ir/state.h"
#include "opt/specialize.h"
#include "reference/interpreter.h"
#include "support/error.h"
#include "support/parallel.h"

namespace tenon {
namespace {

/// Narrowing compiles once for each node that it tries.
constexpr size_t kMostTrials = 48;

/// The name of an input or an output as the model has it.
std::string own_name(const std::string& name) { return is_state(name) ? name.substr(kStateMark.size()) : name; }

std::map<NodeId, std::string> names_in(const Graph& graph, std::map<NodeId, std::string> names = {}) {
  for (const auto& [name, id] : graph.names) names.emplace(id, name);
  for (const auto& [name, id] : graph.outputs()) names.emplace(id, own_name(name));
  for (const Input& input : graph.inputs()) names.emplace(input.node, own_name(input.name));
  return names;
}

void do_both(int threads, const std::function<void()>& first, const std::function<void()>& second) {
  parallel_for(2, threads, [&](size_t job) {
    const DefaultFloatMode mode;
    (job == 0 ? first : second)();
  });
}

CompileOptions for_a_part(CompileOptions options) {
  options.dims.clear();
  options.dump = nullptr;
  return options;
}

/// For each node, whether it depends on an input.
std::vector<bool> varying_nodes(const Graph& graph) {
  std::vector<bool> varies(graph.size());
  for (int32_t index = 0; index < graph.size(); ++index) {
    const Node& node = graph[{index}];
    varies[index] = node.op == Op::input ||
                    std::ranges::any_of(node.operands, [&](NodeId operand) -> bool { return varies[operand.index]; });
  }
  return varies;
}

/// A block as a graph of fixed sizes, in which each operand is a constant unless `feeds` has its position as a name.
Graph standing_alone(const Graph& block, std::span<const Tensor> operands, const std::vector<NamedTensor>& feeds,
                     const SymbolValues& symbols) {
  const Graph fixed = specialize(block, {.symbols = {symbols.begin(), symbols.end()}});
  Graph graph;
  for (const Requirement& requirement : fixed.requirements()) graph.require(requirement);
  for (int32_t index = 0; index < fixed.size(); ++index) {
    const Node& node = fixed[{index}];
    if (node.op != Op::input) {
      graph.add(node);
    } else if (const std::string name = std::to_string(node.axis());
               std::ranges::count(feeds, name, &NamedTensor::name) > 0) {
      graph.add_input(name, node.type);
    } else {
      graph.add({.op = Op::constant, .type = node.type, .tensor = operands[node.axis()]});
    }
  }
  for (const Output& output : fixed.outputs()) graph.add_output("", output.node);
  return graph;
}

/// The value of a node when the graph is compiled to end there. Its states are then plain inputs.
Tensor compile_up_to(NodeId id, const Trace& trace, CompileOptions options) {
  Graph graph = *trace.graph;
  graph.followed.clear();
  graph.take_outputs();
  graph.add_output("", id);
  std::vector<NamedTensor> feeds;
  for (const Tensor& input : trace.inputs) feeds.push_back({std::to_string(feeds.size()), input});
  Graph part = standing_alone(graph, trace.inputs, feeds, {});
  part.precision = graph.precision;
  part.quantize = graph.quantize;
  return Model(std::move(part), for_a_part(std::move(options))).run(feeds)[0];
}

}  // namespace

Replay::Replay(const Trace& trace, const std::vector<Tensor>& inputs, const Tolerance& tolerance, int threads)
    : trace_(trace),
      graph_(*trace.graph),
      tolerance_(tolerance),
      is_against_saved_(false),
      names_(names_in(graph_)),
      non_finite_(graph_) {
  const auto keep = [&](NodeId id, std::span<const Tensor>, const SymbolValues&, Tensor& value) {
    if (trace.values.contains(id)) expected_[id] = value;
  };
  const auto expect_values = [&] {
    try {
      interpret(graph_, inputs, {}, keep);
    } catch (const Error& error) {
      fail("compiled code ran to the end, but the interpreter did not: {}", error.what());
    }
  };
  Values from_compiled;
  do_both(threads, expect_values, [&] { from_compiled = interpret_from(trace.values, trace.values, &non_finite_); });
  measure(from_compiled, {});
}

Replay::Replay(const Trace& trace, Values saved, const std::map<NodeId, std::string>& names, const Tolerance& tolerance,
               int threads)
    : trace_(trace),
      graph_(*trace.graph),
      tolerance_(tolerance),
      is_against_saved_(true),
      names_(names_in(graph_, names)),
      expected_(std::move(saved)),
      non_finite_(graph_) {
  Values wanted = trace.values;
  wanted.insert(expected_.begin(), expected_.end());
  Values from_compiled;
  Values from_saved;
  do_both(
      threads, [&] { from_saved = interpret_from(expected_, expected_); },
      [&] { from_compiled = interpret_from(trace.values, wanted, &non_finite_); });
  measure(from_compiled, from_saved);
}

Replay::Values Replay::interpret_from(const Values& pins, const Values& wanted, NonFiniteValues* non_finite,
                                      SymbolValues* symbols) const {
  Values found;
  const auto visit = [&](NodeId id, std::span<const Tensor> operands, const SymbolValues& known, Tensor& value) {
    if (symbols != nullptr && symbols->size() < known.size()) *symbols = known;
    if (wanted.contains(id)) found[id] = value;
    const auto pin = pins.find(id);
    const bool fits =
        pin != pins.end() && pin->second.dtype() == value.dtype() && pin->second.extents() == value.extents();
    if (non_finite != nullptr) non_finite->see(id, operands, value, fits ? &pin->second : nullptr);
    if (fits) value = pin->second;
  };
  try {
    interpret(graph_, trace_.inputs, {}, visit);
  } catch (const Error&) {
    // A pin that is wrong, such as an index out of range, can end the pass. It has been found by then.
    return found;
  }
  return found;
}

void Replay::measure(const Values& from_compiled, const Values& from_saved) {
  for (const auto& [id, stored] : trace_.values) {
    if (from_compiled.contains(id)) compiled_errors_[id] = deviation_of(stored, from_compiled.at(id), tolerance_);
  }
  for (const auto& [id, expected] : expected_) {
    const bool is_stored = trace_.values.contains(id);
    if (!is_stored && !from_compiled.contains(id)) continue;
    const Tensor& actual = (is_stored ? trace_.values : from_compiled).at(id);
    ComparedValue value{site_of(id), actual.dtype(), actual.extents(), is_stored,
                        deviation_of(actual, expected, tolerance_)};
    if (from_saved.contains(id)) {
      value.own = deviation_of(from_saved.at(id), expected, tolerance_);
    } else if (compiled_errors_.contains(id)) {
      value.own = compiled_errors_[id];
    }
    compared_[id] = std::move(value);
  }
}

Site Replay::site_of(NodeId id) const {
  const Node& node = graph_[id];
  const auto name = names_.find(id);
  if (node.op == Op::input) {
    const std::string& given = graph_.inputs()[node.axis()].name;
    return {name->second, {fmt::format("{} '{}'", is_state(given) ? "state" : "input", own_name(given))}};
  }
  return {name != names_.end() ? name->second : "", node.origin ? *node.origin : Source{name_of(node)}};
}

std::vector<NodeId> Replay::stretch_to(NodeId id, const Values& pins) const {
  const std::vector<bool> varies = varying_nodes(graph_);
  std::vector<NodeId> stretch;
  std::set<const Source*> seen;
  for (std::set<NodeId, std::greater<>> pending = {id}; !pending.empty();) {
    const NodeId next = pending.extract(pending.begin()).value();
    const Node& node = graph_[next];
    if (!node.control && seen.insert(node.origin.get()).second) stretch.push_back(next);
    for (const NodeId operand : node.operands) {
      if (varies[operand.index] && graph_[operand].op != Op::input && !pins.contains(operand)) pending.insert(operand);
    }
  }
  std::ranges::reverse(stretch);
  return stretch;
}

std::optional<Comparison> Replay::look_inside(NodeId id, const CompileOptions& options) const {
  if (graph_[id].op != Op::result || graph_.operand(graph_[id]).op != Op::branch) return std::nullopt;
  const Node& branch = graph_.operand(graph_[id]);
  Values wanted;
  for (const NodeId operand : branch.operands) wanted[operand] = {};
  SymbolValues symbols;
  Values values = interpret_from(trace_.values, wanted, nullptr, &symbols);
  if (values.size() < wanted.size()) return std::nullopt;
  for (auto& [operand, value] : values) {
    const auto stored = trace_.values.find(operand);
    if (stored != trace_.values.end() && stored->second.extents() == value.extents()) value = stored->second;
  }

  const size_t taken = values.at(branch.operands[0]).at(0).bits != 0 ? 0 : 1;
  const std::vector<bool> varies = varying_nodes(graph_);
  std::vector<Tensor> operands;
  std::vector<NamedTensor> feeds;
  for (const NodeId operand : block_operands(branch, taken)) {
    if (varies[operand.index]) feeds.push_back({std::to_string(operands.size()), values.at(operand)});
    operands.push_back(values.at(operand));
  }
  return compare_model(standing_alone(branch.control->blocks[taken], operands, feeds, symbols), for_a_part(options),
                       feeds, {tolerance_.relative, tolerance_.absolute});
}

void Replay::narrow(NodeId id, const CompileOptions& options, Difference& difference) const {
  difference.blame = Blame::compiled;
  difference.error = compiled_errors_.at(id);
  Values trials;
  for (const NodeId step : stretch_to(id, trace_.values)) {
    difference.stretch.push_back(site_of(step));
    if (step != id && trials.size() < kMostTrials) trials[step] = {};
  }
  NodeId culprit = id;
  for (const auto& [step, expected] : trials.empty() ? Values() : interpret_from(trace_.values, trials)) {
    const Deviation error = deviation_of(compile_up_to(step, trace_, options), expected, tolerance_);
    if (error.is_within()) continue;
    culprit = step;
    difference.error = error;
    break;
  }
  difference.culprit = site_of(culprit);
  if (const std::optional<Comparison> inner = look_inside(culprit, options); inner && inner->difference)
    difference = *inner->difference;
}

std::optional<Difference> Replay::first_difference(const CompileOptions& options) const {
  const auto first = std::ranges::find_if(compared_, [&](const auto& entry) {
    return !entry.second.total.is_within() || (!is_against_saved_ && !entry.second.own.is_within());
  });
  if (first == compared_.end()) return std::nullopt;
  const auto& [id, value] = *first;
  Difference difference{.value = value, .culprit = value.site, .error = value.total};
  const auto faulty =
      std::ranges::find_if(compiled_errors_, [](const auto& entry) { return !entry.second.is_within(); });
  if (faulty != compiled_errors_.end() && (faulty->first == id || (faulty->first < id && value.own.is_within()))) {
    narrow(faulty->first, options, difference);
    return difference;
  }
  for (const NodeId step : stretch_to(id, expected_)) difference.stretch.push_back(site_of(step));
  if (!value.own.is_within()) {
    difference.blame = Blame::meaning;
    difference.error = value.own;
  }
  return difference;
}

}  // namespace tenon
