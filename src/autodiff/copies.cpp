#include "autodiff/copies.h"

#include <algorithm>
#include <set>

#include "ir/block.h"
#include "ir/rewrite.h"

namespace tenon::autodiff {
namespace {

/// The symbols that the nodes of `block` bind, in its own blocks too, by their numbers.
void collect_bound(const Graph& block, std::map<int64_t, std::string>& names) {
  for (int32_t index = 0; index < block.size(); ++index) {
    const Node& node = block[{index}];
    if (!node.control) continue;
    for (const Size& symbol : node.control->symbols) names[latest_symbol(symbol)] = symbol.atom()->name;
    for (const Graph& inner : node.control->blocks) collect_bound(inner, names);
  }
}

Values append(Graph& graph, const Graph& block, const Values& arguments, const Substitution& renaming);

Graph renamed(const Graph& block, const Substitution& renaming) {
  Graph result;
  Values arguments;
  for (const Input& given : block.inputs())
    arguments.push_back(input(result, given.name, substitute(block[given.node], renaming).type));
  for (const Value& output : append(result, block, arguments, renaming)) result.add_output("", output.id);
  return result;
}

Values append(Graph& graph, const Graph& block, const Values& arguments, const Substitution& renaming) {
  std::vector<NodeId> ids;
  for (int32_t index = 0; index < block.size(); ++index) {
    Node node = block[{index}];
    if (node.op == Op::input) {
      ids.push_back(arguments[node.axis()].id);
      continue;
    }
    const std::shared_ptr<const Control> old = std::exchange(node.control, nullptr);
    node = substitute(std::move(node), renaming);
    if (old) {
      auto control = std::make_shared<Control>();
      for (const Size& symbol : old->symbols) control->symbols.push_back(substitute(symbol, renaming));
      for (const Graph& inner : old->blocks) control->blocks.push_back(renamed(inner, renaming));
      node.control = std::move(control);
    }
    for (NodeId& operand : node.operands) operand = ids[operand.index];
    ids.push_back(graph.add(std::move(node)));
  }
  for (const Requirement& requirement : block.requirements()) graph.require(substitute(requirement, renaming));
  Values outputs;
  for (const Output& output : block.outputs()) outputs.push_back({&graph, ids[output.node.index]});
  return outputs;
}

}  // namespace

Origin backward_origin(const Origin& origin) {
  const Hints& hints = hints_of(origin);
  return with_hints(origin, {.replica = hints.replica + 1, .notes = hints.notes});
}

Value Copier::operator()(Value x) {
  Graph& graph = *x.graph;
  std::set<NodeId> missing;
  for (std::vector<NodeId> waiting = {x.id}; !waiting.empty();) {
    const NodeId id = waiting.back();
    waiting.pop_back();
    if (made_.contains(id) || !copies_({&graph, id}) || !missing.insert(id).second) continue;
    waiting.insert(waiting.end(), graph[id].operands.begin(), graph[id].operands.end());
  }
  const auto counterpart = [&](NodeId id) { return made_.contains(id) ? made_[id] : id; };
  for (const NodeId id : missing) {
    Node node = graph[id];
    std::ranges::transform(node.operands, node.operands.begin(), counterpart);
    Hints hints = hints_of(node.origin);
    ++hints.replica;
    node.origin = with_hints(node.origin, std::move(hints));
    made_[id] = graph.add(std::move(node));
  }
  return {&graph, counterpart(x.id)};
}

Values apply_block(Graph& graph, const Graph& block, const Values& arguments, std::map<std::string, Size> sizes) {
  std::map<int64_t, std::string> bound;
  collect_bound(block, bound);
  for (const auto& [number, name] : bound) sizes[name] = graph.fresh_symbol();
  return append(graph, block, arguments, [&](const Atom& atom) {
    const auto found = atom.kind == Atom::Kind::symbol ? sizes.find(atom.name) : sizes.end();
    return found == sizes.end() ? std::nullopt : std::optional(found->second);
  });
}

}  // namespace tenon::autodiff
