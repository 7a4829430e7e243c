#include "ops/schemes.h"

#include <algorithm>

#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/reduction.h"

namespace tenon {
namespace {

constexpr Scheme kSchemes[] = {
    {"int8", 8, 128, 127, kGroupSize},    {"int4", 4, 8, 7, kGroupSize}, {"int2", 2, 2, 1, kGroupSize},
    {"ternary", 2, 1, 1, 8 * kGroupSize}, {"fp8", 8, 0, 448, 0, true},
};

/// The scales that are tried for a block: one vector of them. Each clips its extreme by an eighth of a level more.
constexpr int64_t kTrials = 16;
constexpr double kTrialStep = 0.125;

Value nearest_levels(Value x, const Scheme& scheme) {
  return minimum(maximum(round(x), -scheme.zero), scheme.greatest);
}

Value reciprocal(Value scales) { return where(is_equal(scales, 0), 0, 1 / scales); }

/// A scale is stored as bf16, which has the range of f32. The levels are chosen for it as it is stored.
Value storable(Value scales) { return widen(cast(scales, DType::bf16)); }

/// For blocks[n, count, length], the trial with the least squared error. A scale has either sign, so that a block's
/// extreme goes to the negative end, which has one level more.
Value searched_scales(Value blocks, const Scheme& scheme) {
  const Value high = reduce(Function::max, blocks, {.keep = true});
  const Value low = reduce(Function::min, blocks, {.keep = true});
  const Value extreme = where(high > -low, high, low);
  const auto scale_of = [&](Value trial) {
    return storable(extreme / -(scheme.greatest + cast(trial, DType::f32) * kTrialStep));
  };
  const Value trials = unsqueeze(scale_of(iota(*blocks.graph, {kTrials}, 0)), -2);
  const Value x = unsqueeze(blocks, -1);
  const Value inverse = reciprocal(trials);
  // The error is taken as a part of the extreme, so that its square neither overflows nor vanishes.
  const Value error = (x - nearest_levels(x * inverse, scheme) * trials) * unsqueeze(reciprocal(extreme), -1);
  return scale_of(arg_extreme(sum(error * error, {{-2}}), {.function = Function::min, .keep = true}));
}

}  // namespace

std::vector<std::string> scheme_names() {
  std::vector<std::string> names;
  for (const Scheme& scheme : kSchemes) names.emplace_back(scheme.name);
  return names;
}

const Scheme* scheme_named(std::string_view name) {
  const Scheme* found = std::ranges::find(kSchemes, name, &Scheme::name);
  return found == std::end(kSchemes) ? nullptr : found;
}

int64_t block_length(const Scheme& scheme, int64_t length) {
  if (scheme.longest_block == 0) return length;
  int64_t block = scheme.longest_block;
  while (round_up(length, kGroupSize).offset() % block != 0) block -= kGroupSize;
  return block;
}

Levels quantize(Value matrix, const Scheme& scheme, int64_t block) {
  const Value blocks = reshape(matrix, {matrix.size(0), floor_div(matrix.size(1), block), block});
  // With 8 bits, no clipping pays.
  const Value scales = scheme.bits < 8 ? searched_scales(blocks, scheme)
                                       : storable(reduce(Function::max, abs(blocks), {.keep = true}) / scheme.greatest);
  const Value steps = blocks * reciprocal(scales);
  const Value levels = scheme.is_float ? cast(cast(steps, DType::fp8), DType::f32) : nearest_levels(steps, scheme);
  return {merge_axes(levels, 1, 3), cast(squeeze(scales, -1), DType::bf16)};
}

Quantized as_codes(const Levels& parts, const Scheme& scheme) {
  if (scheme.is_float) return {.codes = cast(parts.levels, DType::fp8), .scale = {parts.scales}, .is_exact = true};
  const Value codes = cast(nearest_levels(parts.levels, scheme) + scheme.zero, DType::u8);
  return {codes, scheme.bits, scheme.zero, {parts.scales}};
}

Value stored_as(Value x, const Scheme& scheme) {
  if (product(x.shape()) == 0) return cast(x, DType::f32);
  const Size length = x.rank() == 0 ? 1 : x.size(-1);
  const Value matrix = reshape(x, {floor_div(product(x.shape()), length), length});
  const Value whole = pad(cast(matrix, DType::f32), {0, 0}, {0, mod(-length, kGroupSize)}, Scalar::of(DType::f32, 0));
  const Levels parts = quantize(whole, scheme, block_length(scheme, whole.size(1).offset()));
  return reshape(slice(dequantize(as_codes(parts, scheme)), 1, {.count = length}), x.shape());
}

}  // namespace tenon
