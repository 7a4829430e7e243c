#include "ir/index_map.h"

#include <algorithm>

#include "support/error.h"

namespace tenon {

Size flatten(const Position& position, const Shape& shape) {
  Size offset = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) offset = offset * shape[axis] + position[axis];
  return offset;
}

Position unflatten(const Size& offset, const Shape& shape) {
  Position position(shape.size(), 0);
  if (std::ranges::count(shape, 0) > 0) return position;
  const size_t first = std::ranges::find_if(shape, [](const Size& size) { return size != 1; }) - shape.begin();
  Size rest = offset;
  for (size_t axis = shape.size(); axis-- > first;) {
    const Size outer = axis == first ? 0 : floor_div(rest, shape[axis]);
    position[axis] = rest - outer * shape[axis];
    rest = outer;
  }
  return position;
}

Position reshape_position(const Position& position, const Shape& from, const Shape& to) {
  // Runs of axes with equal products map to each other alone, which keeps their coordinates simple.
  Position result;
  size_t source = 0;
  size_t target = 0;
  while (target < to.size()) {
    size_t source_end = from.size();
    size_t target_end = to.size();
    Size covered = 1;
    for (size_t last = target; last < to.size() && target_end == to.size(); ++last) {
      covered = covered * to[last];
      Size other = 1;
      size_t end = source;
      while (other != covered && end < from.size()) other = other * from[end++];
      if (other == covered) std::tie(source_end, target_end) = std::pair(end, last + 1);
    }
    const Size offset = flatten({position.begin() + source, position.begin() + source_end},
                                {from.begin() + source, from.begin() + source_end});
    for (Size& coordinate : unflatten(offset, {to.begin() + target, to.begin() + target_end})) {
      result.push_back(std::move(coordinate));
    }
    source = source_end;
    target = target_end;
  }
  return result;
}

Position source_position(const Node& node, const Shape& source, const Position& position) {
  if (node.op == Op::reshape) return reshape_position(position, node.shape(), source);
  Position result = position;
  if (node.op == Op::window) {
    const int axis = node.axis();
    result[axis] = position[axis] * node.integers[1] + position[axis + 1] * node.integers[2];
    result.erase(result.begin() + axis + 1);
    return result;
  }
  for (size_t axis = 0; axis < source.size(); ++axis) {
    switch (node.op) {
      case Op::transpose: result[node.integers[axis]] = position[axis]; break;
      case Op::slice: result[axis] = node.sizes[axis] + position[axis] * node.integers[axis]; break;
      case Op::broadcast:
        if (source[axis] != node.shape()[axis]) result[axis] = position[axis] * min(max(source[axis] - 1, 0), 1);
        break;
      default: unreachable("the node is a view");
    }
  }
  return result;
}

}  // namespace tenon
