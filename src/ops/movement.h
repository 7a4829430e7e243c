// Operations that move elements and compute nothing. Axes may count from the end.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "ops/value.h"

namespace tenon {

/// `x` in the same row-major order under another shape with as many elements.
Value reshape(Value x, Shape shape);
/// `x` with a new axis of size 1, which is `axis` of the result.
Value unsqueeze(Value x, int64_t axis);
/// `x` without `axis`, whose size must be 1.
Value squeeze(Value x, int64_t axis);
/// `x` with the axes from `first` up to but excluding `end` merged into one.
Value merge_axes(Value x, int first, int end);

/// `x` with axis i taken from its axis `order[i]`.
Value permute(Value x, std::vector<int64_t> order);
/// `x` with its last two axes swapped.
Value transpose(Value x);
/// `x` with axis `from` moved to `to`, and the others in order.
Value move_axis(Value x, int64_t from, int64_t to);

/// The shape that two shapes broadcast to by NumPy's rule, where a size may turn out to be 1 at run time.
Shape broadcast_shapes(Graph& graph, const Shape& left, const Shape& right);
/// `x` repeated along missing leading axes and axes of size 1, to fill `shape`.
Value broadcast_to(Value x, const Shape& shape);
/// `x` with `size` as its size along `axis`, which must have that value. `message` is as in `Requirement`, with the
/// size of `x` first.
Value with_size(Value x, int64_t axis, const Size& size, std::string_view message);

/// Positions along one axis: `count` of them, from `start` in steps of `step`.
struct Stride {
  Size start = 0;
  Size count;
  int64_t step = 1;
};
/// The part of `x` at the given positions along `axis`, which the caller knows to lie inside.
Value slice(Value x, int64_t axis, const Stride& positions);
/// The positions that ONNX's Slice takes from an axis of `size`: ends count from the end if negative, and are clamped.
Stride slice_positions(const Size& size, const Size& start, const Size& end, int64_t step);
/// `x` backwards along `axis`.
Value flip(Value x, int64_t axis);

/// `x` with `value` before and after it along each axis. A negative amount cuts elements off.
Value pad(Value x, const Shape& before, const Shape& after, Scalar value);

/// How a window slides along one axis.
struct Sliding {
  Size taps;
  int64_t stride = 1;
  int64_t dilation = 1;
};
/// Every whole window along `axis`, which becomes an axis of positions and one of taps.
Value window(Value x, int64_t axis, const Sliding& sliding);

/// `parts` one after another along `axis`.
Value concat(std::vector<Value> parts, int64_t axis);

}  // namespace tenon
