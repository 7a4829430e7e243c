#include "kernel/epilogue.h"

#include <algorithm>

#include "plan/rows.h"

namespace tenon::kernel {
namespace {

/// Writes the share of the padding that falls to one of several tasks. It lies near the task's own results, so that it
/// is in the cache of the thread that reads both next.
void write_padding(Builder& k, const Graph& graph, const Node& pad, const Size& task, const Size& tasks, int lanes) {
  const std::span<const Size> shape = pad.shape();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const Size& before = pad.sizes[axis];
    const Size end = before + graph.operand(pad).shape()[axis];
    if (before == 0 && end == shape[axis]) continue;
    const Size inner = product(shape.subspan(axis + 1));
    const Size strips = 2 * product(shape.first(axis));
    const auto first_of = [&](const Size& number) {
      return k.index(k.value(ceil_div(number * strips, tasks)), strips + 1);
    };
    const Size first = first_of(task);
    k.for_each(first_of(task + 1) - first, [&](const Size& number) {
      const Size strip = k.index(k.value(first + number), strips);
      const Size side = k.index(k.value(mod(strip, 2)), 2);
      const Reg start = k.advance(k.result(), (floor_div(strip, 2) * shape[axis] + side * end) * inner);
      for_vectors(k, {(before + side * (shape[axis] - end - before)) * inner}, lanes,
                  [&](const Lanes& at) { Access(k, at).store(start, at.position, k.constant(pad.scalar)); });
    });
  }
}

}  // namespace

Destination destination_of(const Unit& unit, Position position) {
  // Every path from the anchor moves an element alike, so any one of them tells where it ends up.
  const Graph& graph = unit.graph;
  NodeId current = unit.anchor;
  for (int32_t index = current.index + 1; index < graph.size(); ++index) {
    const Node& node = graph[{index}];
    if (std::ranges::count(node.operands, current) == 0) continue;
    if (node.op == Op::pad)
      return {current, position, flatten(position, node.shape()) + flatten(node.sizes, node.shape())};
    if (node.op == Op::reshape) position = reshape_position(position, graph[current].shape(), node.shape());
    if (node.op == Op::transpose) {
      const Position before = position;
      std::ranges::transform(node.integers, position.begin(), [&](int64_t axis) { return before[axis]; });
    }
    current = {index};
  }
  return {current, position, flatten(position, graph[current].shape())};
}

void for_each_task(Builder& k, const Unit& unit, const Shape& grid, int lanes,
                   const std::function<void(const Position&)>& body) {
  const Size count = product(grid);
  const auto run = [&](const Size& task) {
    Position position = unflatten(task, grid);
    for (size_t axis = 0; axis < grid.size(); ++axis) position[axis] = k.index(k.value(position[axis]), grid[axis]);
    body(position);
  };
  const Node& result = unit.graph[unit.graph.outputs()[0].node];
  if (result.op != Op::pad) return run(k.tasks(count));
  const Size tasks = max(count, 1);
  const Size task = k.tasks(tasks);
  write_padding(k, unit.graph, result, task, tasks, lanes);
  k.for_each(min(count, 1), [&](const Size& once) { run(k.index(k.value(task + once), count)); });
}

bool has_costly_epilogue(const Unit& unit) {
  constexpr int kCostly = 16;
  int cost = 0;
  for (int32_t index = unit.anchor.index; index < unit.graph.size(); ++index) cost += cost_of(unit.graph[{index}]);
  return cost >= kCostly;
}

int epilogue_lanes(const Unit& unit, int lanes) {
  return has_costly_epilogue(unit) && mod(unit.graph[unit.anchor].shape().back(), 2 * lanes) == 0 ? 2 * lanes : lanes;
}

void store_through_epilogue(Builder& k, const Unit& unit, const Lanes& lanes, const Position& position, Reg value) {
  const Supplier anchor = [&](const Access&, const Position&) { return value; };
  store_through_epilogue(k, unit, lanes, position, Supplied{{unit.anchor, anchor}});
}

void store_through_epilogue(Builder& k, const Unit& unit, const Lanes& lanes, const Position& position,
                            Supplied supplied) {
  const Destination destination = destination_of(unit, position);
  Body body(k, unit.graph, lanes, std::move(supplied));
  const Reg finished = body.evaluate(destination.node, destination.position);
  body.access().store(k.result(), destination.offset, finished);
}

void prefetch_epilogue(Builder& k, const Unit& unit, const Position& position, const Size& moving) {
  const Destination destination = destination_of(unit, position);
  k.prefetch(k.advance(k.result(), destination.offset));
  prefetch_sources(k, unit.graph, destination.node, destination.position, moving);
}

}  // namespace tenon::kernel
