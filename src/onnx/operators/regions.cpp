// Pools over regions of interest. Samples are laid out as [regions, bins down, bins across].
#include "onnx/operators.h"
#include "onnx/operators/windows.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/reduction.h"
#include "ops/sampling.h"
#include "support/error.h"

namespace tenon::onnx {
namespace {

Value images_of(Call& call) {
  const Value x = widen(call.floats());
  if (x.rank() != 4) fail("its input must have 4 axes, but is {}", to_string(x.type()));
  return x;
}

/// Column `which` of the regions, which have `count`.
Value column(Call& call, int64_t which, int64_t count) {
  const Value given = widen(call.floats(1));
  if (given.rank() != 2) fail("its regions must be a matrix, but are {}", to_string(given.type()));
  const Value regions = with_size(given, 1, count, "its regions have {0} numbers each, but need {1}");
  return unsqueeze(slice(regions, 1, {which, 1}), 2);
}

/// The tap that picks each region's image.
Taps image_taps(Value images, Value indices) {
  const Value count = size_value(*images.graph, images.size(0));
  indices = cast(indices, DType::i64);
  return whole_pixels(checked(indices, (indices >= 0) & (indices < count), "a region's image is not in the batch"),
                      images.size(0));
}

/// The number of each bin along `axis` of space.
Value bin_numbers(Value like, int axis, int64_t count) {
  return cast(iota(*like.graph, {1, axis == 0 ? count : 1, axis == 0 ? 1 : count}, 1 + axis), like.dtype());
}

/// The numbers below `count`, along a new first axis.
Value steps(Value like, const Size& count) { return cast(iota(*like.graph, {count, 1, 1, 1}, 0), like.dtype()); }

/// The greatest of `counts`, and at least 1. Every region has room for so many samples.
Size most_of(Call& call, Value counts) {
  const Value most = reduce(Function::max, cast(counts, DType::i32), {all_axes(counts)});
  return call.counts(cast(maximum(most, 1), DType::i64), "number of samples in a bin")[0];
}

Value align_regions(Call& call) {
  const Value x = images_of(call);
  const bool averages = call.choice("mode", {"avg", "max"}) == "avg";
  const bool half_pixel = call.opset() >= 16 && call.choice("coordinate_transformation_mode",
                                                            {"half_pixel", "output_half_pixel"}) == "half_pixel";
  const int64_t ratio = call.integer("sampling_ratio", 0);
  const auto corner = [&](int which) {
    return column(call, which, 4) * call.real("spatial_scale", 1) - (half_pixel ? 0.5 : 0);
  };
  Taps taps = image_taps(x, reshape(call.input(2), corner(0).shape()));
  Value count = fill_like(corner(0), 1);
  for (int axis = 0; axis < 2; ++axis) {
    const int64_t bins = call.integer(axis == 0 ? "output_height" : "output_width", 1);
    if (bins < 1 || ratio < 0) fail("it cannot have {} bins of {} samples", bins, ratio);
    const Value start = corner(1 - axis);
    const Value length = corner(3 - axis) - start;
    const Value bin = (half_pixel ? length : maximum(length, 1)) / static_cast<double>(bins);
    const Value samples = ratio > 0 ? fill_like(bin, static_cast<double>(ratio)) : maximum(ceil(bin), 0);
    Value step = steps(x, ratio > 0 ? ratio : most_of(call, samples));
    // Spare samples must change nothing: a sum leaves them out, and a maximum repeats the last.
    if (!averages) step = minimum(step, maximum(samples - 1, 0));
    const Value at = start + bin_numbers(x, axis, bins) * bin + (step + 0.5) * bin / samples;
    const Value size = cast(size_value(call.graph(), x.size(2 + axis)), x.dtype());
    const Taps near =
        taps_at(minimum(maximum(at, 0), size - 1), x.size(2 + axis), Interpolation::linear, Border::nearest);
    const Value pixels = where((step < samples) & (at >= -1) & (at <= size), near.pixels, -1);
    taps = taps * Taps{merge_axes(pixels, 0, 2), merge_axes(*near.weights, 0, 2), near.extent};
    count = count * samples;
  }
  const Value pooled = sample(move_axis(x, 1, -1), taps, averages ? Function::add : Function::max);
  return move_axis(cast(averages ? pooled / unsqueeze(maximum(count, 1), -1) : pooled, call.input().dtype()), -1, 1);
}

Value pool_regions(Call& call) {
  const Value x = images_of(call);
  if (!call.has("pooled_shape")) fail("it needs the attribute 'pooled_shape'");
  const Integers bins = positive_integers(call, "pooled_shape", 2);
  const auto corner = [&](int which) {
    const Value at = column(call, 1 + which, 5) * call.real("spatial_scale", 1);
    // Halves go away from zero.
    return trunc(at) + trunc(2 * (at - trunc(at)));
  };
  Taps taps = image_taps(x, column(call, 0, 5));
  for (int axis = 0; axis < 2; ++axis) {
    const Value start = corner(1 - axis);
    const Value bin = maximum(corner(3 - axis) - start + 1, 1) / static_cast<double>(bins[axis]);
    const Value size = cast(size_value(call.graph(), x.size(2 + axis)), x.dtype());
    const Value number = bin_numbers(x, axis, bins[axis]);
    const Value first = maximum(floor(number * bin) + start, 0);
    const Value end = minimum(ceil((number + 1) * bin) + start, size);
    const Value pixels = where(first < end, minimum(first + steps(x, most_of(call, end - first)), end - 1), -1);
    taps = taps * Taps{cast(pixels, DType::i64), std::nullopt, x.size(2 + axis)};
  }
  return move_axis(cast(sample(move_axis(x, 1, -1), taps, Function::max), call.input().dtype()), -1, 1);
}

constexpr Operator kOperators[] = {
    {"MaxRoiPool", pool_regions},
    {"RoiAlign", align_regions},
};

}  // namespace

std::span<const Operator> region_operators() { return kOperators; }

}  // namespace tenon::onnx
