// Resampling, one axis after another. Coordinates are computed in f64, so that ties between neighbours are exact.
#include <algorithm>
#include <cmath>

#include "onnx/operators.h"
#include "onnx/operators/axes.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/reduction.h"
#include "support/error.h"

namespace tenon::onnx {
namespace {

struct Method {
  std::string_view mode;
  std::string_view coordinates = "asymmetric";
  std::string_view rounding;  ///< Empty before opset 11, which rounds down to enlarge and up to shrink.
  double cubic_coefficient = 0;
  bool exclude_outside = false;
  bool antialias = false;
  double extrapolation = 0;
};

/// What becomes of one axis.
struct Resampling {
  int64_t axis;
  Size size;
  std::optional<double> scale;  ///< If none, it is the ratio of the new size to the old.
  double start = 0;             ///< The region of interest, as parts of the whole.
  double end = 1;
};

Value real(Graph& graph, const Size& size) { return cast(size_value(graph, size), DType::f64); }

/// For each position of the result, the coordinate in the input that it samples.
Value coordinates(Graph& graph, const Size& old_size, const Resampling& resampling, std::string_view mode) {
  const Value position = cast(iota(graph, {resampling.size}, 0), DType::f64);
  const Value before = real(graph, old_size);
  const Value whole_after = real(graph, resampling.size);
  const Value after = resampling.scale ? before * *resampling.scale : whole_after;
  if (mode == "asymmetric") return position * before / after;
  if (mode == "align_corners") return where(after > 1, position * (before - 1) / (after - 1), 0);
  if (mode == "tf_crop_and_resize") {
    const Value extent = (resampling.end - resampling.start) * (before - 1);
    return resampling.start * (before - 1) + where(after > 1, position * extent / (after - 1), 0.5 * extent);
  }
  const Value centre = (position + 0.5) * before / after;
  if (mode == "tf_half_pixel_for_nn") return centre;
  if (mode == "half_pixel_symmetric") return 0.5 * before * (1 - whole_after / after) + centre - 0.5;
  return mode == "pytorch_half_pixel" ? where(whole_after > 1, centre - 0.5, 0) : centre - 0.5;
}

Value nearest(Value coordinate, const Resampling& resampling, std::string_view rounding) {
  if (rounding == "round_prefer_floor") return ceil(coordinate - 0.5);
  if (rounding == "round_prefer_ceil") return floor(coordinate + 0.5);
  return rounding == "ceil" || (rounding.empty() && resampling.scale < 1) ? ceil(coordinate) : floor(coordinate);
}

/// The weight of a sample at a distance, by a triangle or by Keys's cubic.
Value filter(Value distance, const Method& method) {
  if (method.mode == "linear") return maximum(1 - distance, 0);
  const double a = method.cubic_coefficient;
  const Value near = ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  const Value far = (((distance - 5) * distance + 8) * distance - 4) * a;
  return where(distance <= 1, near, where(distance < 2, far, 0));
}

/// `x` with its axes from `axis` on in a tensor of `rank` axes, shaped to broadcast.
Value placed(Value x, int64_t axis, int rank) {
  Shape shape = x.shape();
  shape.resize(rank - axis, 1);
  return reshape(x, std::move(shape));
}

Value take_clamped(Value x, Value positions, int64_t axis) {
  return take(x, minimum(maximum(cast(positions, DType::i64), 0), size_value(*x.graph, x.size(axis) - 1)), axis);
}

/// By how much the filter is stretched, so that shrinking takes in every element.
double filter_stretch(const Size& old_size, const Resampling& resampling) {
  if (resampling.scale) return std::max(1 / *resampling.scale, 1.0);

  return std::max(static_cast<double>(old_size.offset()) / std::max<double>(resampling.size.offset(), 1), 1.0);
}

/// For each row of positions[size, taps], the sum of the samples of `x` there along `axis` times their weights.
Value weighted_samples(Value x, Value positions, Value weights, int64_t axis) {
  constexpr int64_t kMostSeparateTaps = 4;
  const int64_t taps = positions.size(1).offset();
  if (taps > kMostSeparateTaps)
    return sum(take_clamped(x, positions, axis) * placed(weights, axis, x.rank() + 1), {{axis + 1}});
  // A gather for each tap keeps the axes of `x`, and so its layout.
  const auto term = [&](int64_t tap) {
    const auto column = [&](Value table) { return squeeze(slice(table, 1, {tap, 1}), 1); };
    return take_clamped(x, column(positions), axis) * placed(column(weights), axis, x.rank());
  };
  Value total = term(0);
  for (int64_t tap = 1; tap < taps; ++tap) total = total + term(tap);
  return total;
}

Value interpolate(Value x, Value coordinate, const Resampling& resampling, const Method& method) {
  Graph& graph = *x.graph;
  const int64_t axis = resampling.axis;
  const double stretch = method.antialias ? filter_stretch(x.size(axis), resampling) : 1;
  const double radius = std::ceil(stretch * (method.mode == "linear" ? 1 : 2));
  const Size taps = Scalar::of(DType::i64, 2 * radius).to_integer();
  coordinate = unsqueeze(coordinate, 1);
  const Value positions = floor(coordinate) + (cast(iota(graph, {taps}, 0), DType::f64) - (radius - 1));
  Value weights = filter(abs(positions - coordinate) / stretch, method);
  if (method.exclude_outside) weights = where((positions >= 0) & (positions < real(graph, x.size(axis))), weights, 0);
  if (method.exclude_outside || method.antialias) weights = weights / sum(weights, {.keep = true});
  return weighted_samples(x, positions, cast(weights, x.dtype()), axis);
}

Value resample(Value x, const std::vector<Resampling>& resamplings, const Method& method) {
  Graph& graph = *x.graph;
  const DType dtype = x.dtype();
  if (method.mode != "nearest") x = is_float(dtype) ? widen(x) : cast(x, DType::f64);
  std::vector<Value> outside;
  for (const Resampling& resampling : resamplings) {
    const int64_t axis = resampling.axis;
    const Size old_size = x.size(axis);
    const bool whole = resampling.start == 0 && resampling.end == 1;
    if (resampling.size == old_size && resampling.scale.value_or(1) == 1 && whole) continue;
    graph.require({0, Relation::at_most, resampling.size, "a size cannot be {1}"});
    const Value coordinate = coordinates(graph, old_size, resampling, method.coordinates);
    x = method.mode == "nearest" ? take_clamped(x, nearest(coordinate, resampling, method.rounding), axis)
                                 : interpolate(x, coordinate, resampling, method);
    if (!whole) outside.push_back(placed((coordinate < 0) | (coordinate > real(graph, old_size - 1)), axis, x.rank()));
  }
  for (const Value& mask : outside) x = where(mask, method.extrapolation, x);
  return cast(is_float(x.dtype()) && !is_float(dtype) ? round(x) : x, dtype);
}

std::vector<Resampling> by_scales(Call& call, const Integers& axes, const std::vector<double>& scales) {
  if (scales.size() != axes.size()) fail("it has {} scales for {} axes", scales.size(), axes.size());
  std::vector<Resampling> resamplings;
  for (size_t index = 0; index < axes.size(); ++index) {
    if (!(scales[index] > 0)) fail("a scale must be positive, but is {}", scales[index]);
    Size size = call.input().size(axes[index]);
    if (scales[index] != 1) {
      const Value scaled = cast(size_value(call.graph(), size), DType::f32) * scales[index];
      size = call.sizes(cast(scaled, DType::i64), "scaled size")[0];
    }
    resamplings.push_back({axes[index], size, scales[index]});
  }
  return resamplings;
}

std::vector<Resampling> by_sizes(Call& call, const Integers& axes, const Shape& sizes, std::string_view policy) {
  if (sizes.size() != axes.size()) fail("it has {} sizes for {} axes", sizes.size(), axes.size());
  std::vector<Resampling> resamplings;
  for (size_t index = 0; index < axes.size(); ++index) resamplings.push_back({axes[index], sizes[index]});
  if (policy == "stretch" || axes.empty()) return resamplings;

  std::vector<double> ratios;
  for (const Resampling& resampling : resamplings) {
    const auto fixed = [&](const Size& size) { return static_cast<double>(call.fixed(size, "aspect ratio")); };
    ratios.push_back(fixed(resampling.size) / fixed(call.input().size(resampling.axis)));
  }
  const double scale = policy == "not_larger" ? std::ranges::min(ratios) : std::ranges::max(ratios);
  for (Resampling& resampling : resamplings) {
    const auto old_size = static_cast<double>(call.fixed(call.input().size(resampling.axis), "aspect ratio"));
    resampling = {resampling.axis, Scalar::of(DType::i64, scale * old_size + 0.5).to_integer(), scale};
  }
  return resamplings;
}

Value upsample(Call& call) {
  const Value x = call.input();
  const std::vector<float> listed = call.opset() < 9 ? call.reals("scales") : std::vector<float>();
  const std::vector<double> scales =
      call.opset() < 9 ? std::vector<double>(listed.begin(), listed.end()) : call.numbers(call.input(1), "scales");
  return resample(x, by_scales(call, all_axes(x), scales), {call.choice("mode", {"nearest", "linear"})});
}

Method method_of(Call& call) {
  return {call.choice("mode", {"nearest", "linear", "cubic"}),
          call.choice("coordinate_transformation_mode",
                      {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
                       "tf_half_pixel_for_nn", "tf_crop_and_resize"}),
          call.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}),
          call.real("cubic_coeff_a", -0.75),
          call.flag("exclude_outside"),
          call.flag("antialias"),
          call.real("extrapolation_value", 0)};
}

Value resize(Call& call) {
  if (call.opset() < 11) return upsample(call);
  Value x = call.input();
  const Method method = method_of(call);
  const Integers axes = distinct_axes(call.integers("axes", all_axes(x)), x.rank());
  const std::string_view policy = call.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  const bool has_sizes = call.has(3) && product(call.input(3).shape()) != 0;
  std::vector<Resampling> resamplings = has_sizes ? by_sizes(call, axes, call.counts(call.input(3), "sizes"), policy)
                                                  : by_scales(call, axes, call.numbers(call.input(2), "scales"));
  for (Resampling& resampling : resamplings) {
    if (!method.antialias || resampling.scale) continue;
    resampling.size = call.fixed(resampling.size, "width of its filter");
    const int64_t old_size = call.fixed(x.size(resampling.axis), "width of its filter");
    x = with_size(x, resampling.axis, old_size, "an axis of {0} was taken for one of {1}");
  }
  if (method.coordinates == "tf_crop_and_resize") {
    const std::vector<double> region = call.numbers(call.input(1), "region");
    if (region.size() != 2 * axes.size()) fail("its region has {} bounds for {} axes", region.size(), axes.size());
    for (size_t index = 0; index < axes.size(); ++index) {
      resamplings[index].start = region[index];
      resamplings[index].end = region[axes.size() + index];
    }
  }
  return resample(x, resamplings, method);
}

constexpr Operator kOperators[] = {
    {"Resize", resize},
    {"Upsample", upsample},
};

}  // namespace

std::span<const Operator> resize_operators() { return kOperators; }

}  // namespace tenon::onnx
