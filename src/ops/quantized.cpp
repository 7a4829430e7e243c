#include "ops/quantized.h"

#include <algorithm>

#include <bit>
#include <numeric>
#include "ops/composite.h"
#include "ops/elementwise.h"
#include "ops/linear.h"
#include "ops/movement.h"
#include "ops/reduction.h"
#include "ops/strips.h"
#include "support/error.h"

namespace tenon {
namespace {

constexpr int64_t kWordBytes = 4;

std::vector<int64_t> integers_of(const StripFormat& format) {
  return {format.bits, format.zero, format.scale_factors, format.is_exact ? 1 : 0,
          static_cast<int64_t>(format.precision)};
}

/// The factors in the order of a node's operands.
std::vector<Value> factors_of(const Quantized& matrix) {
  std::vector<Value> factors = matrix.scale;
  factors.insert(factors.end(), matrix.least.begin(), matrix.least.end());
  if (matrix.zeros) factors.push_back(*matrix.zeros);
  return factors;
}

Quantized assemble(const StripFormat& format, Value codes, std::span<const Value> factors) {
  const auto rest = factors.begin() + format.scale_factors;
  Quantized matrix{codes, format.bits, format.zero, {factors.begin(), rest}};
  matrix.is_exact = format.is_exact;
  matrix.precision = format.precision;
  if (!format.is_exact) matrix.least.assign(rest, factors.end());
  if (format.is_exact && rest != factors.end()) matrix.zeros = *rest;
  return matrix;
}

/// `x` with its last axis split in two, of which the second is `size` long.
Value split_last(Value x, const Size& size) {
  Shape shape = x.shape();
  shape.back() = floor_div(shape.back(), size);
  shape.push_back(size);
  return reshape(x, std::move(shape));
}

Value merge_last(Value x) { return merge_axes(x, x.rank() - 2, x.rank()); }

/// The product of the factors at each of the `length` places of a row.
Value spread(const std::vector<Value>& factors, const Size& length) {
  std::optional<Value> total;
  for (const Value& factor : factors) {
    Shape shape = factor.shape();
    shape.push_back(floor_div(length, shape.back()));
    const Value each = merge_last(broadcast_to(unsqueeze(cast(factor, DType::f32), -1), shape));
    total = total ? *total * each : each;
  }
  return *total;
}

Value pack_plane(Value codes, int bits, int low) {
  const Value fields = split_last(split_last(codes, kGroupSize), kWordBytes * bits);
  std::optional<Value> bytes;
  for (int field = 0; field < 8 / bits; ++field) {
    const Value part = ((slice(fields, -2, {field, 1}) >> low) & ((1 << bits) - 1)) << (field * bits);
    bytes = bytes ? *bytes | part : part;
  }
  return merge_axes(*bytes, 1, bytes->rank());
}

Value unpack_plane(Value bytes, int bits) {
  const Value groups = unsqueeze(split_last(bytes, kWordBytes * bits), -2);
  const Value shifts = cast(iota(*bytes.graph, {8 / bits, 1}, 0) * bits, DType::u8);
  return merge_last(merge_last((groups >> shifts) & ((1 << bits) - 1)));
}

/// The values of rows whose parts lie row by row.
Value unpack_rows(const StripFormat& format, const std::vector<Value>& parts) {
  auto next = parts.begin();
  Value codes;
  int low = 0;
  for (const int bits : format.planes()) {
    const Value plane = next->dtype() == DType::u8 ? unpack_plane(*next, bits) : *next;
    codes = low == 0 ? plane : codes | (plane << low);
    low += bits;
    ++next;
  }
  return define_dequantize(assemble(format, codes, {next, parts.end()}));
}

Value rounded_by_groups(Value x) {
  const Value groups = split_last(x, kGroupSize);
  const Value magnitude = maximum(reduce(Function::max, abs(groups), {.keep = true}), kLeastMagnitude);
  return merge_last(round(groups * (127 / magnitude)) * (magnitude * (1.0 / 127)));
}

}  // namespace

std::vector<int> StripFormat::planes() const {
  std::vector<int> widths;
  for (int width = 32; width > 0; width /= 2) {
    if ((bits & width) != 0) widths.push_back(width);
  }
  return widths;
}

StripFormat format_of(const Node& node) {
  return {static_cast<int>(node.integers[0]), static_cast<int>(node.integers[1]), static_cast<int>(node.integers[2]),
          node.integers[3] != 0, static_cast<DType>(node.integers[4])};
}

Quantized matrix_of(const Node& node, const std::vector<Value>& operands) {
  return assemble(format_of(node), operands[0], std::span(operands).subspan(1));
}

Value dequantize(const Quantized& matrix) {
  const bool is_whole = matrix.codes.dtype() == DType::u8;
  expect(matrix.codes.rank() == 2 && matrix.bits >= 1 && matrix.bits <= 8, "codes are a matrix, and fit a byte");
  expect(matrix.is_exact ? matrix.least.empty() && std::has_single_bit(static_cast<unsigned>(matrix.bits))
                         : is_whole && !matrix.scale.empty(),
         "the parts suit the kind of product");
  std::vector<Value> operands = factors_of(matrix);
  // A product in integers takes the zeros off as a least.
  if (matrix.zeros && !matrix.is_exact) operands.insert(operands.end(), matrix.scale.begin(), matrix.scale.end());
  operands.insert(operands.begin(), matrix.codes);
  const StripFormat format{is_whole ? matrix.bits : bits_of(matrix.codes.dtype()), matrix.zero,
                           static_cast<int>(matrix.scale.size()), matrix.is_exact, matrix.precision};
  return call({.composite = Composite::dequantize, .integers = integers_of(format)}, operands);
}

Value dequantize(Quantized matrix, int64_t block) {
  const int64_t length = matrix.codes.size(1).offset();
  if (block >= length) block = round_up(length, kGroupSize).offset();
  const Size whole = round_up(length, std::lcm(block, kGroupSize));
  const auto extend = [](Value& part, const Size& size) {
    part = pad(part, {0, 0}, {0, size - part.size(1)}, {part.dtype(), 0});
  };
  extend(matrix.codes, whole);
  for (std::vector<Value>* factors : {&matrix.scale, &matrix.least}) {
    for (Value& factor : *factors) extend(factor, floor_div(whole, block));
  }
  if (matrix.zeros) extend(*matrix.zeros, floor_div(whole, block));
  return slice(dequantize(matrix), 1, {.count = length});
}

Value define_dequantize(const Quantized& matrix) {
  const Size& length = matrix.codes.size(-1);
  Value value = cast(matrix.codes, DType::f32);
  if (matrix.zero != 0) value = value - matrix.zero;
  if (matrix.zeros) value = value - spread({*matrix.zeros}, length);
  if (!matrix.scale.empty()) value = widen(cast(value * spread(matrix.scale, length), matrix.precision));
  return matrix.least.empty() ? value : value - spread(matrix.least, length);
}

bool fits_strips(const Quantized& matrix) {
  const std::optional<Extents> extents = static_extents(matrix.codes.shape());
  const auto fits = [&](Value factor) {
    const Size block = floor_div(matrix.codes.size(1), factor.size(1));
    return factor.size(0) == matrix.codes.size(0) && (block == kGroupSize / 2 || mod(block, kGroupSize) == 0);
  };
  return extents && (*extents)[0] > 0 && (*extents)[1] > 0 && (*extents)[1] % kGroupSize == 0 &&
         std::ranges::all_of(factors_of(matrix), fits);
}

std::vector<Part> parts_of(const Quantized& matrix) {
  std::vector<Part> parts;
  int low = 0;
  for (const int bits : StripFormat{matrix.bits}.planes()) {
    parts.push_back(matrix.codes.dtype() == DType::u8 ? Part{pack_plane(matrix.codes, bits, low), kWordBytes}
                                                      : Part{matrix.codes});
    low += bits;
  }
  for (const Value& factor : factors_of(matrix)) {
    const bool is_compact = size_of(factor.dtype()) <= 2 && !is_small(factor.dtype());
    parts.push_back({is_compact ? factor : cast(factor, DType::f32)});
  }
  return parts;
}

Value in_strips(Value x, int64_t unit) {
  const Size strips = ceil_div(x.size(0), kStripWidth);
  x = pad(x, {0, 0}, {strips * kStripWidth - x.size(0), 0}, {x.dtype(), 0});
  return move_axis(reshape(x, {strips, kStripWidth, floor_div(x.size(1), unit), unit}), 1, 2);
}

Value take_from_strips(const StripFormat& format, const std::vector<Value>& parts, Value ids) {
  std::vector<Value> rows;
  for (const Value& part : parts) {
    Shape shape = ids.shape();
    shape.insert(shape.end(), {part.size(1), part.size(3)});
    const auto everywhere = [&](Value index) { return broadcast_to(unsqueeze(unsqueeze(index, -1), -1), shape); };
    const Node gather{
        .op = Op::gather, .type = {part.dtype(), shape}, .integers = {kIndexed, ids.rank(), kIndexed, ids.rank() + 1}};
    rows.push_back(
        merge_last(emit(gather, {part, everywhere(ids / kStripWidth), everywhere(ids & (kStripWidth - 1))})));
  }
  return unpack_rows(format, rows);
}

Value quantized_contract(Value x, const StripFormat& format, const std::vector<Value>& parts, const Size& columns) {
  std::vector<Value> operands = parts;
  operands.insert(operands.begin(), x);
  return call({.composite = Composite::quantized_contract, .integers = integers_of(format), .sizes = {columns}},
              operands);
}

Value define_quantized_contract(const Node& node, const std::vector<Value>& operands) {
  std::vector<Value> rows;
  for (const Value& part : std::span(operands).subspan(1))
    rows.push_back(slice(merge_last(merge_axes(move_axis(part, 2, 1), 0, 2)), 0, {.count = node.sizes[0]}));
  const StripFormat format = format_of(node);
  return contract(format.is_exact ? operands[0] : rounded_by_groups(operands[0]), transpose(unpack_rows(format, rows)));
}

}  // namespace tenon
