// Plain loops for the primitives in which each step depends on the one before.
#include <utility>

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

void scatter(Builder& k, const Graph& graph, NodeId id, int lanes) {
  const Node& node = graph[id];
  const Shape& shape = node.shape();
  const Shape rows(shape.begin(), shape.end() - (shape.empty() ? 0 : 1));
  for_positions(k, rows, {}, [&](const Position& row) {
    for_vectors(k, {shape.empty() ? 1 : shape.back()}, lanes, [&](const Lanes& at) {
      Position position = row;
      if (!shape.empty()) position.push_back(at.position);
      Body body(k, graph, at);
      const Reg value = body.evaluate(node.operands[0], position);
      body.access().store(k.result(), flatten(position, shape), value);
    });
  });
  for_positions(k, graph.operand(node, 1).shape(), {}, [&](const Position& position) {
    Body body(k, graph, {});
    const Reg address = k.advance(k.result(), flatten(body.indexed_position(id, position, 2), shape));
    const Reg update = body.evaluate(node.operands[1], position);
    k.store(address, node.function == Function::select ? update : k.apply(node.function, {k.load(address, 1), update}));
  });
}

}  // namespace

Kernel generate_serial(const Unit& unit, const Target& target) {
  Builder k(unit);
  if (unit.graph[unit.anchor].op == Op::scan) {
    scan(k, unit.graph, unit.graph[unit.anchor]);
  } else {
    scatter(k, unit.graph, unit.anchor, target.lanes());
  }
  return k.finish();
}

}  // namespace tenon::cpu
