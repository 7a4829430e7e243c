#include "ops/sampling.h"

#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/reduction.h"

namespace tenon {
namespace {

/// With fewer channels than this, vectors run across samples, and otherwise across channels.
constexpr int64_t kManyChannels = 8;

/// Keys's cubic kernel, with the constant that PyTorch and ONNX use.
Value cubic_weight(Value distance) {
  constexpr double kSlope = -0.75;
  return where(distance <= 1, ((kSlope + 2) * distance - (kSlope + 3)) * distance * distance + 1,
               (((distance - 5) * distance + 8) * distance - 4) * kSlope);
}

/// Whole numbers, as floats, brought into an axis of `extent`.
Value inside(Value pixel, Value extent, Border border) {
  if (border == Border::mirror_at_edge || border == Border::mirror_at_centre) {
    const Value period = border == Border::mirror_at_edge ? 2 * extent : maximum(2 * extent - 2, 1);
    const Value phase = pixel - floor(pixel / period) * period;
    pixel = minimum(phase, (border == Border::mirror_at_edge ? period - 1 : period) - phase);
  }
  return minimum(maximum(pixel, 0), extent - 1);
}

/// `combine` of each tap of `outer` with each of `inner`.
template <typename Combine>
Value pairs(Value outer, Value inner, Combine combine) {
  return merge_axes(combine(unsqueeze(outer, 1), unsqueeze(inner, 0)), 0, 2);
}

Value weights_of(const Taps& taps, DType dtype) {
  if (taps.weights) return *taps.weights;
  Shape shape(taps.pixels.rank(), 1);
  shape[0] = taps.pixels.size(0);
  return fill(*taps.pixels.graph, Scalar::of(dtype, 1), std::move(shape));
}

}  // namespace

Taps taps_at(Value coordinates, const Size& extent, Interpolation interpolation, Border border) {
  const DType dtype = coordinates.dtype();
  const Value size = cast(size_value(*coordinates.graph, extent), dtype);
  Value at = unsqueeze(coordinates, 0);
  // Further out nothing changes, and an infinite coordinate would give weights of NaN.
  if (border == Border::nearest) at = minimum(maximum(at, -2), size + 1);
  Value pixel = round(at);
  std::optional<Value> weights;
  if (interpolation != Interpolation::nearest) {
    const bool is_cubic = interpolation == Interpolation::cubic;
    Shape shape = at.shape();
    shape[0] = is_cubic ? 4 : 2;
    pixel = floor(at) + (cast(iota(*at.graph, shape, 0), dtype) - (is_cubic ? 1 : 0));
    weights = is_cubic ? cubic_weight(abs(at - pixel)) : 1 - abs(at - pixel);
  }
  pixel = border == Border::zeros ? where((pixel >= 0) & (pixel < size), pixel, -1) : inside(pixel, size, border);
  return {cast(pixel, DType::i64), weights, extent};
}

Taps whole_pixels(Value pixels, const Size& extent) { return {unsqueeze(pixels, 0), std::nullopt, extent}; }

Taps operator*(const Taps& outer, const Taps& inner) {
  const Value stride = size_value(*outer.pixels.graph, inner.extent);
  const auto merged = [&](Value a, Value b) { return where(minimum(a, b) < 0, -1, a * stride + b); };
  Taps result{pairs(outer.pixels, inner.pixels, merged), std::nullopt, outer.extent * inner.extent};
  if (outer.weights || inner.weights) {
    const DType dtype = (outer.weights ? outer : inner).weights->dtype();
    result.weights = pairs(weights_of(outer, dtype), weights_of(inner, dtype), [](Value a, Value b) { return a * b; });
  }
  return result;
}

Value sample(Value image, const Taps& taps, Function function) {
  const Size& channels = image.size(-1);
  const Shape& shape = taps.pixels.shape();
  const bool is_planar = channels.constant() && channels.offset() < kManyChannels;
  const auto spread = [&](Value x) { return merge_axes(broadcast_to(x, shape), 1, x.rank()); };
  const auto beside_channels = [&](Value x) { return unsqueeze(spread(x), is_planar ? 0 : 2); };
  const Value rows = reshape(image, {taps.extent, channels});
  Value terms = is_planar ? take(transpose(rows), spread(taps.pixels), 1) : take(rows, spread(taps.pixels), 0);
  if (taps.weights) terms = terms * beside_channels(*taps.weights);
  terms = where(beside_channels(taps.pixels) < 0, 0, terms);
  const int axis = is_planar ? 1 : 0;
  const Value samples = shape[0] == 1 ? squeeze(terms, axis) : reduce(function, terms, {{axis}});
  Shape result(shape.begin() + 1, shape.end());
  result.push_back(channels);
  return reshape(is_planar ? transpose(samples) : samples, std::move(result));
}

}  // namespace tenon
