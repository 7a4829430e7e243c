#include "onnx/operators/axes.h"

#include <bitset>

#include "ops/movement.h"
#include "support/error.h"

namespace tenon::onnx {

Integers distinct_axes(Integers axes, int rank) {
  if (rank > kMaxRank) fail("a tensor has {} axes, and the limit is {}", rank, kMaxRank);
  std::bitset<kMaxRank> seen;
  for (int64_t& axis : axes) {
    axis = resolve_axis(axis, rank);
    if (seen[axis]) fail("axis {} is named twice", axis);
    seen[axis] = true;
  }
  return axes;
}

Integers axes_between(int first, int end) {
  Integers axes;
  for (int axis = first; axis < end; ++axis) axes.push_back(axis);
  return axes;
}

Sequence split(Value x, int64_t axis, const Shape& lengths) {
  Size total = 0;
  for (const Size& length : lengths) {
    x.graph->require({0, Relation::at_most, length, "a part cannot have a length of {1}"});
    total = total + length;
  }
  x.graph->require({total, Relation::equal, x.size(axis), "the parts add up to {0}, but the axis has {1}"});
  Sequence parts;
  Size start = 0;
  for (const Size& length : lengths) {
    parts.push_back(slice(x, axis, {start, length}));
    start = start + length;
  }
  return parts;
}

}  // namespace tenon::onnx
