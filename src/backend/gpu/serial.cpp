// The generators for the primitives in which each step depends on those before.
#include <algorithm>
#include <utility>

#include "backend/gpu/schedules.h"

namespace tenon::gpu {
namespace {

/// A scan is cut into segments no shorter than this.
constexpr int kShortestSegment = 16;
/// The most threads that share the data along an indexed axis. Each of them reads all the indices.
constexpr int64_t kMostOwners = 1024;

/// The part of a scatter's result that one thread owns, as a range along each axis.
struct Territory {
  Position first;
  Shape extents;
};

/// Whether `position` is in the territory, or nothing if it must be.
Reg contains(Workgroup& k, const Territory& territory, const Position& position) {
  Reg condition;
  for (size_t axis = 0; axis < position.size(); ++axis) {
    const Size distance = position[axis] - territory.first[axis];
    condition = k.both(condition, k.both(k.is_below(-1, distance), k.is_below(distance, territory.extents[axis])));
  }
  return condition;
}

void copy_territory(Workgroup& k, const Node& node, const Territory& territory, Reg is_owner) {
  k.for_turns(product(territory.extents), 4, [&](const Size& turn) {
    const Place step = k.place(turn, product(territory.extents));
    Position position = k.split(step.at.position, territory.extents);
    Reg inside = k.both(is_owner, step.inside);
    for (size_t axis = 0; axis < position.size(); ++axis) {
      const Place place = k.place(territory.first[axis] + position[axis], node.shape()[axis]);
      position[axis] = place.at.position;
      inside = k.both(inside, place.inside);
    }
    const Reg x = Body(k, k.graph(), {}).evaluate(node.operands[0], position);
    k.store_output(0, {{}, inside}, flatten(position, node.shape()), x);
  });
}

void update_territory(Workgroup& k, NodeId id, const Territory& territory, Reg is_owner) {
  const Node& node = k.graph()[id];
  const Shape& visited = k.graph().operand(node, 1).shape();
  // Along an axis that the data shares, only the updates at the thread's own coordinate can be its own.
  Shape steps = visited;
  Position own(visited.size(), 0);

  for (size_t axis = 0; axis < node.integers.size(); ++axis) {
    const int64_t followed = node.integers[axis];
    if (followed == kIndexed) continue;
    steps[followed] = 1;
    own[followed] = k.place(territory.first[axis], visited[followed]).at.position;
  }
  k.for_each(min(product(visited), 1) * product(steps), [&](const Size& step) {
    Position position = k.split(step, steps);
    for (size_t axis = 0; axis < position.size(); ++axis) {
      // A 0 that depends on the step keeps the reads inside the loop, which has no turn if there are no updates.
      const Reg zero = k.apply(Function::min, {k.value(step), k.value(0)});
      position[axis] = k.index(k.apply(Function::add, {k.value(position[axis] + own[axis]), zero}), visited[axis]);
    }
    Body body(k, k.graph(), {});
    const Position target = body.indexed_position(id, position, 2);
    const Reg is_own = k.both(k.both(is_owner, contains(k, territory, target)), k.is_below(0, product(node.shape())));
    const Reg address = k.advance(k.result(), flatten(target, node.shape()));
    Reg update = body.evaluate(node.operands[1], position);
    if (node.function != Function::select) update = k.apply(node.function, {k.load(address, 1, {is_own}), update});
    k.store(address, update, is_own);
  });
}

}  // namespace

Kernel generate_scan(const Unit& unit, const Device& device) {
  const Node& node = unit.graph[unit.anchor];
  Shape others = node.shape();
  const Size length = std::exchange(others[node.axis()], 1);
  const int threads = usual_threads(device);
  int segments = 1;
  while (!node.strict && segments < threads && 2 * segments * kShortestSegment <= estimate(length, 1024) &&
         is_few(product(others) * segments, device))
    segments *= 2;
  const int lines = threads / segments;
  const Size steps = ceil_div(length, segments);

  Workgroup k(unit, device, threads, ceil_div(product(others), lines));
  const Position own = k.split(k.thread(), {segments, lines});
  const Place line = k.place(k.task() * lines + own[1], product(others));
  Position position = unflatten(line.at.position, others);
  const Scalar identity = identity_of(node.function, node.type.dtype);
  const auto walk = [&](Reg start, const std::function<void(const Place&, Reg)>& visit) {
    return k.fold(steps, {start}, [&](const Size& step, const Regs& total) {
      const Place place = k.place(own[0] * steps + step, length);
      position[node.axis()] = place.at.position;
      const Reg x = Body(k, unit.graph, {}).evaluate(node.operands[0], position);
      const Reg next = k.apply(node.function, {total[0], k.choose(place.inside, x, identity)});
      visit(place, next);
      return Regs{next};
    })[0];
  };
  Reg start = k.constant(identity);
  if (segments > 1) {
    const Reg totals = k.claim_shared(node.type.dtype, threads);
    k.store(k.advance(totals, k.thread()), walk(start, [](const Place&, Reg) {}));
    k.barrier();
    start = k.fold(own[0], {start}, [&](const Size& before, const Regs& total) {
      return Regs{k.apply(node.function, {total[0], k.load(k.advance(totals, before * lines + own[1]), 1)})};
    })[0];
  }
  walk(start, [&](const Place& place, Reg total) {
    k.store_output(0, {{}, k.both(place.inside, line.inside)}, flatten(position, node.shape()), total);
  });
  return k.complete();
}

Kernel generate_scatter(const Unit& unit, const Device& device) {
  const Node& node = unit.graph[unit.anchor];
  Shape owners = node.shape();
  Territory territory{{}, Shape(owners.size(), 1)};
  // The first indexed axis is divided too, unless there is nothing to copy and so no work to share.
  int64_t most = unit.in_place ? 1 : kMostOwners;
  for (size_t axis = 0; axis < owners.size(); ++axis) {
    if (node.integers[axis] != kIndexed) continue;
    // An empty axis keeps one owner, to find the indices that lie outside it.
    owners[axis] = max(min(owners[axis], std::exchange(most, 1)), 1);
    territory.extents[axis] = ceil_div(node.shape()[axis], owners[axis]);
  }
  const int threads = usual_threads(device);
  Workgroup k(unit, device, threads, ceil_div(product(owners), threads));
  const Place owner = k.place(k.task() * threads + k.thread(), product(owners));
  territory.first = k.split(owner.at.position, owners);
  for (size_t axis = 0; axis < owners.size(); ++axis)
    territory.first[axis] = territory.first[axis] * territory.extents[axis];
  if (!unit.in_place) copy_territory(k, node, territory, owner.inside);
  update_territory(k, unit.anchor, territory, owner.inside);
  return k.complete();
}

}  // namespace tenon::gpu
