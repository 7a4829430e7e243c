// The gradients of branches and loops. Each runs its block again and then backwards, so a block keeps nothing but, in
// a loop, the values that it carried.
#include <algorithm>

#include "autodiff/copies.h"
#include "autodiff/rules.h"
#include "ir/block.h"
#include "ops/elementwise.h"
#include "ops/hints.h"
#include "ops/movement.h"

namespace tenon::autodiff {
namespace {

/// The gradients of `block` for its arguments at `wanted`.
Values block_gradients(Graph& graph, const Graph& block, Values arguments, const std::vector<size_t>& wanted,
                       const Seeds& seeds, std::map<std::string, Size> sizes = {}) {
  Values variables;
  for (const size_t position : wanted) variables.push_back(arguments[position] = marked(arguments[position]));
  const Values outputs = apply_block(graph, block, arguments, std::move(sizes));
  Values ys;
  Values given;
  for (size_t position = 0; position < outputs.size(); ++position) {
    if (!seeds[position]) continue;
    ys.push_back(outputs[position]);
    given.push_back(with_shape(*seeds[position], outputs[position].shape()));
  }
  return gradients(ys, given, variables);
}

Values saved_operands(Backward& backward, Value control, std::span<const NodeId> ids) {
  Values operands;
  for (const NodeId id : ids) operands.push_back(backward.saved({control.graph, id}));
  return operands;
}

Value item_of(Value stack, const Size& position) { return squeeze(slice(stack, 0, {position, 1}), 0); }

/// Runs the loop again, and gives the values that each turn started with.
Values carried_history(Graph& graph, const Node& node, const Values& operands) {
  const auto count = static_cast<int64_t>(carried_count(node));
  const Loop start{node.sizes[0], {operands.begin(), operands.begin() + count}, has_condition(node)};
  const Values results = loop(graph, start, [&](const Size& turn, const Values& carried) {
    Values arguments = carried;
    arguments.insert(arguments.end(), operands.begin() + count, operands.end());
    Values outputs =
        apply_block(graph, node.control->blocks[0], arguments, {{node.control->symbols[0].atom()->name, turn}});
    outputs.resize(count);
    outputs.insert(outputs.end(), carried.begin(), carried.end());
    return outputs;
  });
  return {results.begin() + count, results.end()};
}

}  // namespace

void branch_rule(Backward& backward, Value control, const Seeds& seeds) {
  Graph& graph = *control.graph;
  const Node& node = control.node();
  Values targets;
  for (const NodeId id : node.operands) {
    const Value operand{&graph, id};
    if (backward.wants(operand) && std::ranges::count(targets, operand) == 0) targets.push_back(operand);
  }
  const auto backwards = [&](size_t number) {
    const std::span<const NodeId> ids = block_operands(node, number);
    const Values arguments = saved_operands(backward, control, ids);
    std::vector<size_t> wanted;
    for (size_t position = 0; position < ids.size(); ++position) {
      if (backward.wants({&graph, ids[position]})) wanted.push_back(position);
    }
    return record(graph, [&] {
      const Values terms = block_gradients(graph, node.control->blocks[number], arguments, wanted, seeds);
      Values totals;
      for (const Value& target : targets) {
        std::optional<Value> total;
        for (size_t index = 0; index < wanted.size(); ++index) {
          if (ids[wanted[index]] == target.id) total = total ? *total + terms[index] : terms[index];
        }
        totals.push_back(total ? *total : zeros_like(target));
      }
      return totals;
    });
  };
  Block then = backwards(0);
  Block otherwise = backwards(1);
  const Values terms = branch(backward.saved(control.operand()), std::move(then), std::move(otherwise));
  for (size_t index = 0; index < targets.size(); ++index) backward.add(targets[index], terms[index]);
}

void loop_rule(Backward& backward, Value control, const Seeds& seeds) {
  Graph& graph = *control.graph;
  const Node& node = control.node();
  if (node.control->symbols.size() > 1) fail("a loop whose values change their sizes has no gradient");
  const size_t carried = carried_count(node);
  const Values operands = saved_operands(backward, control, node.operands);
  const Values history = carried_history(graph, node, operands);

  // The loop that goes backwards carries the gradients of the carried floats, and sums for the other operands.
  Loop start{carried > 0 ? history[0].size(0) : max(node.sizes[0], 0)};
  std::vector<size_t> wanted;
  for (size_t position = 0; position < operands.size(); ++position) {
    if (position < carried ? !is_float(operands[position].dtype()) : !backward.wants(control.operand(position)))
      continue;
    wanted.push_back(position);
    start.carried.push_back(position < carried && seeds[position] ? *seeds[position] : zeros_like(operands[position]));
  }
  const Values terms = loop(graph, start, [&](const Size& turn, const Values& sums) {
    const Size position = start.turns - 1 - turn;
    Values arguments = operands;
    for (size_t index = 0; index < carried; ++index) arguments[index] = item_of(history[index], position);
    Seeds given(seeds.size());
    for (size_t index = 0; index < wanted.size() && wanted[index] < carried; ++index)
      given[wanted[index]] = sums[index];
    for (size_t index = carried; index < seeds.size(); ++index) {
      if (seeds[index]) given[index] = item_of(*seeds[index], position);
    }
    Values next = block_gradients(graph, node.control->blocks[0], arguments, wanted, given,
                                  {{node.control->symbols[0].atom()->name, position}});
    for (size_t index = 0; index < wanted.size(); ++index) {
      if (wanted[index] >= carried) next[index] = sums[index] + next[index];
    }
    return next;
  });
  for (size_t index = 0; index < wanted.size(); ++index)
    backward.give(control.operand(wanted[index]), [&] { return terms[index]; });
}

}  // namespace tenon::autodiff
