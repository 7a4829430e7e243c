#include "ops/conv_transpose.h"

#include "ops/movement.h"
#include "support/error.h"

namespace tenon {
namespace {

/// `x` with `stride - 1` zeros after each element along `axis`.
Value spread(Value x, int axis, int64_t stride) {
  if (stride == 1) return x;
  Shape after(x.rank() + 1, 0);
  after[axis + 1] = Size(stride) - 1;
  const Value padded = pad(unsqueeze(x, axis + 1), Shape(x.rank() + 1, 0), after, Scalar::of(x.dtype(), 0));
  return merge_axes(padded, axis, axis + 2);
}

/// The filters as `conv` takes them: inputs and outputs swapped within each group, and taps reversed.
Value reversed_filters(Value weights, int64_t groups) {
  Shape grouped = weights.shape();
  grouped[0] = floor_div(grouped[0], groups);
  grouped.insert(grouped.begin(), groups);
  Value filters = merge_axes(move_axis(reshape(weights, grouped), 1, 2), 0, 2);
  for (int axis = 2; axis < filters.rank(); ++axis) filters = flip(filters, axis);
  return filters;
}

}  // namespace

Value conv_transpose(Value x, Value weights, const Convolution& convolution) {
  const auto& [strides, dilations, cut_before, cut_after, groups] = convolution;
  for (const size_t count : {strides.size(), dilations.size(), cut_before.size(), cut_after.size()}) {
    if (count + 2 == x.rank() && weights.rank() == x.rank()) continue;
    fail("cannot convolve {} with weights {} over {} axes", to_string(x.type()), to_string(weights.type()), count);
  }
  if (groups < 1) fail("a convolution needs at least one group, but has {}", groups);
  Shape before(x.rank(), 0);
  Shape after(x.rank(), 0);
  for (int space = 0; space < std::ssize(strides); ++space) {
    if (strides[space] < 1) fail("a stride must be at least 1, but is {}", strides[space]);
    const Size reach = (weights.size(2 + space) - 1) * dilations[space];
    x = spread(x, 2 + space, strides[space]);
    before[2 + space] = reach - cut_before[space];
    after[2 + space] = reach - cut_after[space] - (strides[space] - 1);
  }
  const Shape none(strides.size(), 0);
  return conv(pad(x, before, after, Scalar::of(x.dtype(), 0)), reversed_filters(weights, groups),
              {Extents(strides.size(), 1), dilations, none, none, groups});
}

}  // namespace tenon
