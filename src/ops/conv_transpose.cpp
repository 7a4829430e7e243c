// The positions of the result that leave the same remainder by the stride form a phase, and each phase is an ordinary
// convolution of the input with some of the taps. One convolution computes them all, as channels.
#include "ops/conv_transpose.h"

#include "ops/movement.h"
#include "support/error.h"

namespace tenon {
namespace {

/// `x` with `distance - 1` zeros between neighbours along `axis`.
Value spread(Value x, int axis, int64_t distance) {
  if (distance == 1) return x;
  Shape after(x.rank() + 1, 0);
  after[axis + 1] = Size(distance) - 1;
  const Value padded = pad(unsqueeze(x, axis + 1), Shape(x.rank() + 1, 0), after, Scalar::of(x.dtype(), 0));
  return slice(merge_axes(padded, axis, axis + 2), axis, {.count = (x.size(axis) - 1) * distance + 1});
}

/// weights[c, m, taps...] as the filters [groups x phases... x m, c / groups, taps of a phase...] of a convolution.
Value phase_filters(Value weights, const Extents& strides, int64_t groups) {
  const int count = weights.rank() - 2;
  Shape after(weights.rank(), 0);
  Shape split = {groups, floor_div(weights.size(0), groups), weights.size(1)};
  for (int space = 0; space < count; ++space) {
    const Size taps = ceil_div(weights.size(2 + space), strides[space]);
    after[2 + space] = taps * strides[space] - weights.size(2 + space);
    split.insert(split.end(), {taps, strides[space]});
  }
  Extents order = {0};
  for (int space = 0; space < count; ++space) order.push_back(4 + 2 * space);
  order.insert(order.end(), {2, 1});
  for (int space = 0; space < count; ++space) order.push_back(3 + 2 * space);

  const Value padded = pad(weights, Shape(weights.rank(), 0), after, Scalar::of(weights.dtype(), 0));
  Value filters = merge_axes(permute(reshape(padded, split), order), 0, count + 2);
  for (int space = 0; space < count; ++space) filters = flip(filters, 2 + space);
  return filters;
}

/// phases[n, space..., groups x phases... x m] as [n, space x phases..., groups x m]. With channels last, this moves
/// whole runs of them.
Value interleave(Value phases, const Extents& strides, int64_t groups, const Size& members) {
  const int count = phases.rank() - 2;
  Shape split = phases.shape();
  split.back() = groups;
  split.insert(split.end(), strides.begin(), strides.end());
  split.push_back(members);
  Extents order = {0};
  Shape merged = {phases.size(0)};
  for (int space = 0; space < count; ++space) {
    order.insert(order.end(), {1 + space, count + 2 + space});
    merged.push_back(phases.size(1 + space) * strides[space]);
  }
  order.insert(order.end(), {count + 1, 2 * count + 2});
  merged.push_back(members * groups);
  return reshape(permute(reshape(phases, split), order), merged);
}

void check(Value x, Value weights, const Convolution& convolution) {
  const auto& [strides, dilations, before, after, groups] = convolution;
  for (const size_t count : {strides.size(), dilations.size(), before.size(), after.size()}) {
    if (count + 2 == x.rank() && weights.rank() == x.rank()) continue;
    fail("cannot convolve {} with weights {} over {} axes", to_string(x.type()), to_string(weights.type()), count);
  }
  if (groups < 1) fail("a convolution needs at least one group, but has {}", groups);
  for (size_t space = 0; space < strides.size(); ++space) {
    if (strides[space] < 1 || dilations[space] < 1)
      fail("stride and dilation must be at least 1, but are {} and {}", strides[space], dilations[space]);
  }
}

}  // namespace

Value conv_transpose(Value x, Value weights, const Convolution& convolution) {
  check(x, weights, convolution);
  const auto& [strides, dilations, cut_before, cut_after, groups] = convolution;
  const int count = x.rank() - 2;
  x = with_size(x, 1, weights.size(0), "the input has {0} channels, but the weights expect {1}");
  weights = with_size(weights, 0, floor_div(weights.size(0), groups) * groups,
                      "{0} channels do not divide into " + std::to_string(groups) + " groups");

  Convolution phased{Extents(count, 1), Extents(count, 1), Shape(count, 0), Shape(count, 0), groups};
  Shape before(x.rank(), 0);
  Shape after(x.rank(), 0);
  std::vector<Stride> kept;
  for (int space = 0; space < count; ++space) {
    const int axis = 2 + space;
    const int64_t stride = strides[space];
    const Size span = (weights.size(axis) - 1) * dilations[space] + 1;
    const Size whole = (x.size(axis) - 1) * stride + span;
    const Size cut = cut_before[space] + cut_after[space];
    x.graph->require({cut, Relation::at_most, whole - 1, "the padding cuts off {0} elements, but at most {1} can go"});
    if (stride == 1) {
      phased.dilations[space] = dilations[space];
    } else {
      weights = spread(weights, axis, dilations[space]);
    }
    const Size skipped = floor_div(cut_before[space], stride);
    before[axis] = ceil_div(span, stride) - 1 - skipped;
    after[axis] = ceil_div(whole - cut_after[space], stride) - x.size(axis);
    kept.push_back({cut_before[space] - skipped * stride, whole - cut});
  }
  const Value padded = pad(x, before, after, Scalar::of(x.dtype(), 0));
  const Value phases = conv(padded, phase_filters(weights, strides, groups), phased);
  Value y = interleave(move_axis(phases, 1, -1), strides, groups, weights.size(1));
  for (int space = 0; space < count; ++space) y = slice(y, 1 + space, kept[space]);
  return move_axis(y, -1, 1);
}

}  // namespace tenon
