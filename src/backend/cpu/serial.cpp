// Plain loops for the primitives in which each step depends on the one before.
#include <utility>

#include <algorithm>
#include "backend/cpu/generators.h"
#include "kernel/body.h"

namespace tenon::cpu {
namespace {

using namespace kernel;

constexpr int64_t kTaskElements = 4096;

/// Emits `body` for each position of `shape`, in row-major order.
void for_positions(Builder& k, const Shape& shape, Position outer, const std::function<void(const Position&)>& body) {
  if (outer.size() == shape.size()) return body(outer);
  k.for_each(shape[outer.size()], [&](const Size& coordinate) {
    outer.push_back(coordinate);
    for_positions(k, shape, outer, body);
  });
}

void scan(Builder& k, const Graph& graph, const Node& node) {
  Shape others = node.shape();
  const Size length = std::exchange(others[node.axis()], 1);
  const Size lines = product(others);
  const Size lines_per_task = max(floor_div(kTaskElements, max(length, 1)), 1);
  const Span own = piece_of(lines, lines_per_task, k.tasks(ceil_div(lines, lines_per_task)));
  k.for_each(own.length, [&](const Size& line) {
    Position position = unflatten(k.index(k.value(own.start + line), lines), others);
    k.fold(length, {k.constant(identity_of(node.function, node.type.dtype))}, [&](const Size& step, const Regs& total) {
      position[node.axis()] = step;
      const Reg next = k.apply(node.function, {total[0], Body(k, graph, {}).evaluate(node.operands[0], position)});
      k.store(k.advance(k.result(), flatten(position, node.shape())), next);
      return Regs{next};
    });
  });
}

/// Emits `body` for each vector of `shape`, in row-major order.
void for_elements(Builder& k, const Graph& graph, const Shape& shape, int lanes,
                  const std::function<void(Body&, const Position&)>& body) {
  for_positions(k, {shape.begin(), shape.end() - (shape.empty() ? 0 : 1)}, {}, [&](const Position& row) {
    for_vectors(k, {shape.empty() ? 1 : shape.back()}, lanes, [&](const Lanes& at) {
      Position position = row;
      if (!shape.empty()) position.push_back(at.position);
      Body nodes(k, graph, at);
      body(nodes, position);
    });
  });
}

void scatter(Builder& k, const Unit& unit, int lanes) {
  const Graph& graph = unit.graph;
  const Node& node = graph[unit.anchor];
  const Shape& shape = node.shape();
  if (!unit.in_place) {
    for_elements(k, graph, shape, lanes, [&](Body& body, const Position& position) {
      body.access().store(k.result(), flatten(position, shape), body.evaluate(node.operands[0], position));
    });
  }
  // Updates along an axis that the data shares go to different places, so they can go side by side.
  const Shape& visited = graph.operand(node, 1).shape();
  const bool are_apart = !visited.empty() && std::ranges::count(node.integers, std::ssize(visited) - 1) > 0;
  for_elements(k, graph, visited, are_apart ? lanes : 1, [&](Body& body, const Position& position) {
    const Size offset = flatten(body.indexed_position(unit.anchor, position, 2), shape);
    Reg update = body.evaluate(node.operands[1], position);
    if (node.function != Function::select)
      update = k.apply(node.function, {body.access().load(k.result(), offset), update});
    body.access().store(k.result(), offset, update);
  });
}

}  // namespace

Kernel generate_serial(const Unit& unit, const Target& target) {
  Builder k(unit);
  if (unit.graph[unit.anchor].op == Op::scan) {
    scan(k, unit.graph, unit.graph[unit.anchor]);
  } else {
    scatter(k, unit, target.lanes());
  }
  return k.finish();
}

}  // namespace tenon::cpu
