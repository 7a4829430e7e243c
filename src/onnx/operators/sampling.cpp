// Operators that read images at computed positions.
#include "ops/sampling.h"

#include "onnx/operators.h"
#include "onnx/operators/windows.h"
#include "ops/elementwise.h"
#include "ops/layers.h"
#include "ops/linear.h"
#include "ops/movement.h"
#include "ops/reduction.h"
#include "support/error.h"

namespace tenon::onnx {
namespace {

Value number(Graph& graph, const Size& size, DType dtype) { return cast(size_value(graph, size), dtype); }

/// The numbers below `count` along `axis`, in a tensor of `rank` axes.
Value count_along(Graph& graph, const Size& count, int axis, int rank) {
  Shape shape(rank, 1);
  shape[axis] = count;
  return iota(graph, std::move(shape), axis);
}

/// `x`, which must have `shape`. Messages call it `what`.
Value shaped(Value x, const Shape& shape, std::string_view what) {
  const std::string refusal = fmt::format("its {} must be {}, not {}", what, to_string(shape), to_string(x.shape()));
  if (x.rank() != shape.size()) throw Error(refusal);
  for (int axis = 0; axis < x.rank(); ++axis) x = with_size(x, axis, shape[axis], refusal + ": {0} is not {1}");
  return x;
}

Interpolation interpolation_of(Call& call) {
  // The names changed in opset 20, and exporters write either in both.
  const std::string_view mode = call.choice("mode", {"linear", "nearest", "cubic", "bilinear", "bicubic"});
  if (mode == "nearest") return Interpolation::nearest;
  return mode.ends_with("linear") ? Interpolation::linear : Interpolation::cubic;
}

Border border_of(Call& call) {
  const std::string_view mode = call.choice("padding_mode", {"zeros", "border", "reflection"});
  if (mode == "reflection") return call.flag("align_corners") ? Border::mirror_at_centre : Border::mirror_at_edge;
  return mode == "zeros" ? Border::zeros : Border::nearest;
}

Value grid_sample(Call& call) {
  const Value x = call.input();
  const int axes = space_axes(x);
  Value grid = widen(call.floats(1));
  if (grid.rank() != x.rank()) fail("cannot sample {} with the grid {}", to_string(x.type()), to_string(grid.type()));
  grid = with_size(grid, 0, x.size(0), "its grid has a batch of {0}, but its input has {1}");
  grid = with_size(grid, -1, axes, "its grid has {0} coordinates for {1} axes");
  const Interpolation interpolation = interpolation_of(call);
  DType dtype = is_float(x.dtype()) && x.dtype() != DType::f64 ? grid.dtype() : DType::f64;
  if (interpolation == Interpolation::nearest) dtype = grid.dtype();
  if (is_complex(x.dtype()) && interpolation != Interpolation::nearest) fail("complex numbers are not supported");

  Taps taps = whole_pixels(count_along(call.graph(), x.size(0), 0, 1 + axes), x.size(0));
  for (int axis = 0; axis < axes; ++axis) {
    const Value unit = cast(squeeze(slice(grid, -1, {axes - 1 - axis, 1}), -1), dtype) + 1;
    const Value size = number(call.graph(), x.size(2 + axis), dtype);
    const Value at = call.flag("align_corners") ? unit / 2 * (size - 1) : (unit * size - 1) / 2;
    taps = taps * taps_at(at, x.size(2 + axis), interpolation, border_of(call));
  }
  return move_axis(cast(sample(move_axis(taps.weights ? cast(x, dtype) : x, 1, -1), taps), x.dtype()), -1, 1);
}

Value affine_grid(Call& call) {
  Graph& graph = call.graph();
  const Shape sizes = call.counts(call.input(1), "size");
  if (sizes.size() != 4 && sizes.size() != 5) fail("its size must have 4 or 5 elements, but has {}", sizes.size());
  const int axes = static_cast<int>(sizes.size()) - 2;
  const Value theta = shaped(widen(call.floats()), {sizes[0], axes, axes + 1}, "matrices");
  Shape column(axes + 2, 1);
  column.front() = sizes[0];
  column.back() = axes;
  const auto coefficient = [&](int which) { return reshape(slice(theta, 2, {which, 1}), column); };
  Value grid = coefficient(axes);
  for (int axis = 0; axis < axes; ++axis) {
    const Size& size = sizes[2 + axis];
    graph.require({0, Relation::at_most, size, "a size cannot be {1}"});
    const Value offset = count_along(graph, size, 1 + axis, axes + 2) * 2 - size_value(graph, size - 1);
    const Value at = cast(offset, theta.dtype()) /
                     number(graph, call.flag("align_corners") ? max(size - 1, 1) : size, theta.dtype());
    grid = grid + coefficient(axes - 1 - axis) * at;
  }
  return cast(grid, call.input().dtype());
}

/// The input under each tap of a deformable convolution, as [n, positions..., taps..., offset groups, channels].
Value deformed_patches(Call& call, Value x, const Shape& kernel) {
  Graph& graph = call.graph();
  const int axes = space_axes(x);
  const Convolution sliding = explicit_sliding(call, axes);
  const int64_t groups = call.integer("offset_group", 1);
  if (groups < 1) fail("its offset_group must be positive, but is {}", groups);
  Shape positions;
  for (int axis = 0; axis < axes; ++axis) {
    const Size padded = sliding.before[axis] + x.size(2 + axis) + sliding.after[axis];
    positions.push_back(floor_div(padded - (kernel[axis] - 1) * sliding.dilations[axis] - 1, sliding.strides[axis]) +
                        1);
  }
  Shape samples = {x.size(0)};
  for (const Shape& part : {positions, kernel, Shape{groups}}) samples.insert(samples.end(), part.begin(), part.end());
  const int rank = static_cast<int>(samples.size());
  // Element `which` of the `count` that the input at `position` has for each sample.
  const auto per_sample = [&](size_t position, int count, int which, std::string_view what) {
    Shape given = {x.size(0), groups * product(kernel) * count};
    given.insert(given.end(), positions.begin(), positions.end());
    const Value all = shaped(widen(call.input(position)), given, what);
    const Value split = reshape(all, {x.size(0), groups, product(kernel), count, product(positions)});
    return reshape(permute(slice(split, 3, {which, 1}), {0, 4, 2, 1, 3}), samples);
  };

  Taps taps = whole_pixels(count_along(graph, x.size(0), 0, rank), x.size(0));
  if (call.has(4)) taps.weights = unsqueeze(per_sample(4, 1, 0, "mask"), 0);
  for (int axis = 0; axis < axes; ++axis) {
    const Value regular =
        count_along(graph, positions[axis], 1 + axis, rank) * size_value(graph, sliding.strides[axis]) +
        count_along(graph, kernel[axis], 1 + axes + axis, rank) * size_value(graph, sliding.dilations[axis]) -
        size_value(graph, sliding.before[axis]);
    const Value at = cast(regular, x.dtype()) + per_sample(2, axes, axis, "offsets");
    taps = taps * taps_at(at, x.size(2 + axis), Interpolation::linear, Border::zeros);
  }
  taps = taps * whole_pixels(count_along(graph, groups, rank - 1, rank), groups);
  const Size channels = floor_div(x.size(1), groups);
  x = with_size(x, 1, channels * groups, "{0} channels do not divide among the groups of offsets");
  return sample(reshape(move_axis(x, 1, -1), {taps.extent, channels}), taps);
}

Value deformable_convolution(Call& call) {
  Value weights = widen(call.floats(1));
  const Shape kernel = taps_of(call, call.floats(), weights);
  const int64_t groups = call.integer("group", 1);
  if (groups < 1) fail("its group must be positive, but is {}", groups);
  const Size& inputs = weights.size(1);
  const Size outputs = floor_div(weights.size(0), groups);
  const Value x =
      with_size(widen(call.input()), 1, inputs * groups, "the input has {0} channels, but the weights expect {1}");
  const Value patches = deformed_patches(call, x, kernel);
  Shape shape(patches.shape().begin(), patches.shape().begin() + x.rank() - 1);
  const Size rows = product(shape);
  const Size taps = product(kernel);
  const Value left = merge_axes(move_axis(reshape(patches, {rows, taps, groups, inputs}), 2, 0), 2, 4);
  const Value right = merge_axes(permute(reshape(weights, {groups, outputs, inputs, taps}), {0, 3, 2, 1}), 1, 3);
  shape.push_back(groups * outputs);
  const Value y = move_axis(reshape(move_axis(matmul(left, right), 0, 1), shape), -1, 1);
  return cast(call.has(3) ? y + per_channel(widen(call.input(3)), y) : y, call.input().dtype());
}

/// Along one axis of an image, the taps of blocks that fall on each pixel, as [candidates, pixels...].
struct Cover {
  Value exists;
  Value tap;
  Value block;
  Size blocks;
};

Cover cover_of(Graph& graph, const Convolution& sliding, int axis, const Size& pixels, const Size& taps) {
  const int rank = 1 + static_cast<int>(sliding.strides.size());
  const int64_t stride = sliding.strides[axis];
  const int64_t dilation = sliding.dilations[axis];
  const Size room = pixels + sliding.before[axis] + sliding.after[axis] - (taps - 1) * dilation;
  graph.require({1, Relation::at_most, min(min(room, taps), pixels + 1), "its blocks do not fit the image"});
  const Value place = count_along(graph, pixels, 1 + axis, rank) + size_value(graph, sliding.before[axis]);
  const Value step = size_value(graph, stride);
  // Without dilation, only one tap in each stride can fall on a pixel.
  const Value tap = dilation == 1 ? remainder(place, step) + count_along(graph, ceil_div(taps, stride), 0, rank) * step
                                  : count_along(graph, taps, 0, rank);
  const Value start = place - tap * size_value(graph, dilation);
  const Value exists = (tap < size_value(graph, taps)) & (start >= 0) & (start < size_value(graph, room)) &
                       is_equal(remainder(start, step), 0);
  return {exists, tap, start / step, ceil_div(room, stride)};
}

/// Each pixel gathers from the blocks that cover it, so that nothing is scattered.
Value columns_to_image(Call& call) {
  Graph& graph = call.graph();
  const Value given = call.input();
  Shape image = call.counts(call.input(1), "image shape");
  const Shape block = call.counts(call.input(2), "block shape");
  if (image.empty() || block.size() != image.size())
    fail("its blocks {} do not fit images {}", to_string(block), to_string(image));
  const int axes = static_cast<int>(image.size());
  const Convolution sliding = explicit_sliding(call, axes);
  // The axes of taps and of blocks are not interleaved, so each axis scales its own offsets, and they are only added.
  Taps taps = whole_pixels(fill(graph, Scalar::of(DType::i64, 0), Shape(axes, 1)), 1);
  Size tap_stride = given.size(2);
  Size blocks = 1;
  for (int axis = axes; axis-- > 0;) {
    const Cover cover = cover_of(graph, sliding, axis, image[axis], block[axis]);
    const Value offsets = cover.tap * size_value(graph, tap_stride) + cover.block * size_value(graph, blocks);
    taps = Taps{where(cover.exists, offsets, -1), std::nullopt, 1} * taps;
    tap_stride = tap_stride * block[axis];
    blocks = blocks * cover.blocks;
  }
  taps.extent = product(block) * blocks;
  const Size channels = floor_div(given.size(1), product(block));
  const Value columns = shaped(given, {given.size(0), channels * product(block), blocks}, "input");
  const Value planes = reshape(columns, {given.size(0) * channels, taps.extent});
  image.insert(image.begin(), {given.size(0), channels});
  return reshape(move_axis(sample(transpose(planes), taps), -1, 0), image);
}

constexpr Operator kOperators[] = {
    {"AffineGrid", affine_grid},
    {"Col2Im", columns_to_image},
    {"DeformConv", deformable_convolution},
    {"GridSample", grid_sample},
};

}  // namespace

std::span<const Operator> sampling_operators() { return kOperators; }

}  // namespace tenon::onnx
