// Reading and writing at positions that tensors give. A negative index counts from the end; one out of range is an
// error at run time.
#pragma once

#include "ops/value.h"

namespace tenon {

/// The slices of `data` along `axis` that `indices` names, with the axes of `indices` in that axis's place.
Value take(Value data, Value indices, int64_t axis);
/// For each element of `indices`, the element of `data` at the same position, but along `axis` at that index.
Value take_along(Value data, Value indices, int64_t axis);
/// The slices of `data` at the coordinates in the last axis of `indices`, after `batch_axes` shared leading axes.
Value take_coordinates(Value data, Value indices, int batch_axes = 0);

/// `data` with `updates` where `take_along` would read them. `combine` is add, multiply, max or min, or `select` to
/// replace. Updates apply in row-major order.
Value put_along(Value data, Value indices, Value updates, int64_t axis, Function combine = Function::select);
/// `data` with `updates` where `take_coordinates` would read them.
Value put_coordinates(Value data, Value indices, Value updates, Function combine = Function::select);

/// `x`, but an error with `message` at the current origin unless `condition`, which broadcasts to it, holds.
Value checked(Value x, Value condition, std::string message);

}  // namespace tenon
