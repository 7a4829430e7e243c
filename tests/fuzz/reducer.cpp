#include "fuzz/reducer.h"

#include <algorithm>

#include "fuzz/graph_copies.h"
#include "ir/verify.h"
#include "reference/interpreter.h"
#include "support/error.h"

namespace tenon::test {
namespace {

using Candidate = std::optional<RandomGraph>;

/// Without the nodes and inputs that nothing needs. An input with a free size stays, since it gives a symbol its value.
RandomGraph pruned(const RandomGraph& made) {
  const Graph& graph = made.graph;
  const std::vector<bool> live = live_nodes(graph);
  RandomGraph result;
  for (const Trial& trial : made.trials) result.trials.push_back({{}, trial.symbols});
  std::vector<NodeId> places(graph.size());
  for (int32_t index = 0; index < graph.size(); ++index) {
    Node node = graph[{index}];
    if (node.op == Op::input && (live[index] || !static_extents(node.shape()))) {
      places[index] = result.graph.add_input(fmt::format("x{}", result.graph.inputs().size()), node.type);
      for (size_t which = 0; which < made.trials.size(); ++which)
        result.trials[which].inputs.push_back(made.trials[which].inputs[node.axis()]);
    } else if (live[index]) {
      for (NodeId& operand : node.operands) operand = places[operand.index];
      places[index] = result.graph.add(std::move(node));
    }
  }
  for (const Output& output : graph.outputs()) result.graph.add_output(output.name, places[output.node.index]);
  return result;
}

Candidate with_one_trial(RandomGraph made, int32_t which) {
  if (made.trials.size() == 1 || which >= made.trials.size()) return std::nullopt;
  made.trials = {Trial(made.trials[which])};
  return made;
}

Candidate with_fixed_size(RandomGraph made, int32_t which) {
  SymbolValues& symbols = made.trials[0].symbols;
  if (made.trials.size() > 1 || which >= symbols.size()) return std::nullopt;
  const auto symbol = std::next(symbols.begin(), which);
  made.graph = with_sizes(made.graph, {*symbol});
  symbols.erase(symbol);
  return made;
}

Candidate without_output(RandomGraph made, int32_t which) {
  std::vector<Output> outputs = made.graph.take_outputs();
  if (outputs.size() == 1 || which >= outputs.size()) return std::nullopt;
  outputs.erase(outputs.begin() + which);
  for (const Output& output : outputs) made.graph.add_output(output.name, output.node);
  return made;
}

Candidate ending_at(RandomGraph made, int32_t index) {
  const std::vector<Output> outputs = made.graph.take_outputs();
  if (index >= made.graph.size() || (outputs.size() == 1 && outputs[0].node.index <= index)) return std::nullopt;
  made.graph.add_output("y", {index});
  return made;
}

/// The node becomes an input that holds its values.
Candidate starting_at(RandomGraph made, int32_t index) {
  if (index >= made.graph.size() || made.graph[{index}].operands.empty()) return std::nullopt;
  const auto is_plain = [](const Size& size) {
    return size.constant() || (size.atom() != nullptr && size.atom()->kind == Atom::Kind::symbol);
  };
  if (!std::ranges::all_of(made.graph[{index}].shape(), is_plain)) return std::nullopt;
  Graph probe = made.graph;
  probe.add_output("probe", {index});
  const auto before = std::ranges::count_if(probe.inputs(), [&](const Input& port) { return port.node.index < index; });
  for (Trial& trial : made.trials) {
    const Tensor value = interpret(probe, trial.inputs).back();
    trial.inputs.insert(trial.inputs.begin() + before, value);
  }
  made.graph = with_nodes(made.graph, [&](Node node, NodeId id) {
    if (id.index == index) node.op = Op::input;
    return node;
  });
  return made;
}

/// The node's users read its first operand of the same type.
Candidate skipping(RandomGraph made, int32_t index) {
  if (index >= made.graph.size() || users_of(made.graph)[index].empty()) return std::nullopt;
  const Node& skipped = made.graph[{index}];
  const auto alike = std::ranges::find(skipped.operands, skipped.type, [&](NodeId id) { return made.graph[id].type; });
  if (alike == skipped.operands.end()) return std::nullopt;
  made.graph = with_nodes(made.graph, [&](Node node, NodeId) {
    std::ranges::replace(node.operands, NodeId{index}, *alike);
    return node;
  });
  return made;
}

/// An input or a constant repeats its first `Period` elements.
template <int64_t Period>
Candidate repeating(RandomGraph made, int32_t index) {
  if (index >= made.graph.size()) return std::nullopt;
  bool is_changed = false;
  const auto shorten = [&](Tensor& tensor) {
    if (tensor.count() <= Period) return;
    std::vector<uint64_t> pattern(Period);
    for (int64_t at = 0; at < Period; ++at) pattern[at] = tensor.at(at).bits;
    const Tensor simpler = cycled(tensor.dtype(), tensor.extents(), pattern);
    is_changed |= !std::equal(simpler.data(), simpler.data() + simpler.bytes(), tensor.data());
    tensor = simpler;
  };
  made.graph = with_nodes(made.graph, [&](Node node, NodeId id) {
    if (id.index == index && node.op == Op::constant) shorten(node.tensor);
    for (Trial& trial : made.trials) {
      if (id.index == index && node.op == Op::input) shorten(trial.inputs[node.axis()]);
    }
    return node;
  });
  return is_changed ? Candidate(std::move(made)) : std::nullopt;
}

bool is_valid(const RandomGraph& made) {
  try {
    verify(made.graph);
    for (const Trial& trial : made.trials) interpret(made.graph, trial.inputs);
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

}  // namespace

RandomGraph reduced(RandomGraph made, const std::function<bool(const RandomGraph&)>& fails) {
  const auto shrink = [&](auto... steps) {
    bool has_shrunk = false;
    for (const auto step : {steps...}) {
      for (int32_t which = 0; which < std::max(made.graph.size(), 16);) {
        Candidate candidate = step(made, which);
        if (candidate) candidate = pruned(*candidate);
        if (candidate && is_valid(*candidate) && fails(*candidate)) {
          made = *std::move(candidate);
          has_shrunk = true;
        } else {
          ++which;
        }
      }
    }
    return has_shrunk;
  };
  while (shrink(with_one_trial, without_output, with_fixed_size, ending_at, starting_at, skipping)) {
  }
  shrink(&repeating<1>, &repeating<7>);
  return made;
}

}  // namespace tenon::test
