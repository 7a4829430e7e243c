#include "onnx/handover.h"

#include <algorithm>

#include "ir/rewrite.h"

namespace tenon::onnx {

Handover::Handover(const Graph& graph, const std::set<NodeId>& needed) : line_(graph.size()) {
  // What is made of constants and sizes stays where it is read, to be folded and packed there.
  std::vector<bool> varies(line_);
  for (int32_t index = 0; index < line_; ++index) {
    const Node& node = graph[{index}];
    varies[index] = node.op == Op::input || node.op == Op::result ||
                    std::ranges::any_of(node.operands, [&](NodeId id) -> bool { return varies[id.index]; });
    if (node.op == Op::result || (node.op != Op::input && varies[index] && needed.contains({index})))
      values_.push_back({index});
    if (node.control) symbols_.insert(symbols_.end(), node.control->symbols.begin(), node.control->symbols.end());
  }
  const auto clashes = [&](const Input& input) { return input.name.starts_with(prefix_); };
  while (std::ranges::any_of(graph.inputs(), clashes)) prefix_ += '$';
}

Substitution Handover::renaming() const {
  return [this](const Atom& atom) -> std::optional<Size> {
    const auto is_it = [&](const Size& symbol) { return symbol.atom()->hash == atom.hash; };
    return std::ranges::any_of(symbols_, is_it) ? std::optional(Size::symbol("$" + atom.name)) : std::nullopt;
  };
}

void Handover::give(Graph& graph) const {
  size_t position = 0;
  for (const NodeId id : values_) graph.add_output(name(position++), id);
  for (const Size& symbol : symbols_)
    graph.add_output(name(position++), graph.add({.op = Op::fill, .type = {DType::f32, {0, symbol}}}));
}

Graph Handover::take(const Graph& graph) const {
  const Substitution replacement = renaming();
  Graph result;
  for (const Requirement& requirement : graph.requirements()) result.require(substitute(requirement, replacement));
  size_t position = 0;
  for (int32_t index = 0; index < graph.size(); ++index) {
    const Node& old = graph[{index}];
    if (old.op == Op::input) {
      const Input& input = graph.inputs()[old.axis()];
      result.add_input(input.name, old.type, input.default_value);
      if (input.pinned) result.pin_input(old.axis());
    } else if (index < line_ && old.control) {
      result.add({.op = Op::fill});
    } else if (position < values_.size() && values_[position].index == index) {
      result.add_input(name(position++), substitute(old, replacement).type);
    } else {
      result.add(symbols_.empty() ? old : substitute(old, replacement));
    }
  }
  for (const Size& symbol : symbols_) result.add_input(name(position++), {DType::f32, {0, renamed(symbol)}});
  for (const Output& output : graph.outputs()) result.add_output(output.name, output.node);
  result.names = graph.names;
  return result;
}

}  // namespace tenon::onnx
