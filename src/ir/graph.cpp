#include "ir/graph.h"

#include <iterator>

#include "ir/external.h"
#include "support/error.h"
#include "support/hash.h"

namespace tenon {
namespace {

uint64_t identity_of(const Requirement& requirement) {
  const uint64_t sides = hash_combine(requirement.left.hash(), requirement.right.hash());
  return hash_combine(sides, static_cast<uint64_t>(requirement.relation));
}

}  // namespace

std::string locate(const Origin& origin, const std::string& message) {
  if (!origin || origin->label.empty()) return message;
  return origin->label + ": " + message + (origin->context.empty() ? "" : "\n" + origin->context);
}

const Hints& hints_of(const Origin& origin) {
  static const Hints kNone;
  return origin ? origin->hints : kNone;
}

Origin with_hints(const Origin& origin, Hints hints) {
  Source source = origin ? *origin : Source{};
  source.hints = std::move(hints);
  return std::make_shared<const Source>(std::move(source));
}

std::string_view name_of(Op op) {
  constexpr std::string_view kNames[] = {"input",     "constant",  "fill",   "size",    "iota",   "map",    "reshape",
                                         "transpose", "broadcast", "slice",  "pad",     "window", "concat", "reduce",
                                         "scan",      "contract",  "gather", "scatter", "check",  "sort",   "call",
                                         "external",  "bind",      "branch", "loop",    "result"};
  static_assert(std::size(kNames) == static_cast<int>(Op::result) + 1);
  return kNames[static_cast<int>(op)];
}

std::string_view name_of(Composite composite) {
  constexpr std::string_view kNames[] = {
      "softmax",    "layer_norm",      "rms_norm",       "standardize",     "attention",       "conv",
      "pack",       "packed_contract", "winograd_input", "winograd_filter", "winograd_output", "quantized_contract",
      "dequantize", "prepare"};
  static_assert(std::size(kNames) == static_cast<int>(Composite::prepare) + 1);
  return kNames[static_cast<int>(composite)];
}

std::string name_of(const Node& node) {
  if (node.op == Op::map) return std::string(traits(node.function).name);
  if (node.op == Op::call) return std::string(name_of(node.composite));
  if (node.op == Op::external) return node.external->name;
  const bool combines = node.op == Op::sort || node.op == Op::reduce || node.op == Op::scan ||
                        (node.op == Op::scatter && node.function != Function::select);
  return combines ? fmt::format("{}_{}", name_of(node.op), traits(node.function).name) : std::string(name_of(node.op));
}

NodeId Graph::add(Node node) {
  if (node.type.rank() > kMaxRank) fail("a tensor has {} axes, and the limit is {}", node.type.rank(), kMaxRank);
  if (!node.origin) node.origin = current_origin;
  node.strict |= current_strict;
  nodes_.push_back(std::move(node));
  return {size() - 1};
}

NodeId Graph::add_input(std::string name, Type type, std::optional<Tensor> default_value) {
  const NodeId node = add({.op = Op::input, .type = std::move(type), .integers = {std::ssize(inputs_)}});
  inputs_.push_back({std::move(name), node, std::move(default_value)});
  return node;
}

void Graph::require(Requirement requirement) {
  const Truth truth = holds(requirement);
  if (truth == Truth::yes) return;
  if (truth == Truth::no) throw Error(locate(requirement.origin, explain(requirement)));
  if (!required_.insert(identity_of(requirement)).second) return;
  if (!requirement.origin) requirement.origin = current_origin;
  requirements_.push_back(std::move(requirement));
}

void Graph::retire(NodeId first, size_t requirements) {
  for (int32_t index = first.index; index < size(); ++index) nodes_[index] = {.op = Op::fill};
  for (; requirements_.size() > requirements; requirements_.pop_back())
    required_.erase(identity_of(requirements_.back()));
}

bool depends_on_data(const Size& size) {
  return !size.constant() && any_atom(size, [](const Atom& atom) {
    return atom.kind == Atom::Kind::symbol && atom.name.starts_with(kBoundMark);
  });
}

Truth holds(const Requirement& requirement) {
  if (requirement.relation == Relation::at_most) return at_most(requirement.left, requirement.right);
  const Truth same = equal(requirement.left, requirement.right);
  if (requirement.relation == Relation::equal || same == Truth::yes) return same;
  const Truth one = equal(requirement.left, 1);
  return one == Truth::no ? same : one;
}

std::string explain(const Requirement& requirement) {
  std::string text = requirement.message;
  for (const auto& [mark, side] : {std::pair("{0}", &requirement.left), std::pair("{1}", &requirement.right)}) {
    if (const size_t at = text.find(mark); at != std::string::npos) text.replace(at, 3, to_string(*side));
  }
  return text;
}

std::vector<bool> live_nodes(const Graph& graph) {
  std::vector<bool> live(graph.size());
  for (const Output& output : graph.outputs()) live[output.node.index] = true;
  for (int32_t index = graph.size(); index-- > 0;) {
    const Node& node = graph[{index}];
    if ((node.control && !node.control->symbols.empty()) || is_communication(node)) live[index] = true;
    if (!live[index]) continue;
    for (const NodeId operand : node.operands) live[operand.index] = true;
    if (!node.control) continue;
    for (const NodeId result : results_of(graph, {index})) live[result.index] = true;
  }
  return live;
}

std::vector<NodeId> results_of(const Graph& graph, NodeId id) {
  std::vector<NodeId> results;
  for (int32_t index = id.index + 1; index < graph.size() && graph[{index}].op == Op::result; ++index)
    results.push_back({index});
  return results;
}

std::vector<std::vector<NodeId>> users_of(const Graph& graph) {
  const std::vector<bool> live = live_nodes(graph);
  std::vector<std::vector<NodeId>> users(graph.size());
  for (int32_t index = 0; index < graph.size(); ++index) {
    if (!live[index]) continue;
    for (const NodeId operand : graph[{index}].operands) users[operand.index].push_back({index});
  }
  return users;
}

}  // namespace tenon
