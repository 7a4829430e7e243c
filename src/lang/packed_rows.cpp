#include "lang/packed_rows.h"

#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/reduction.h"

namespace tenon::lang {
namespace {

/// No block is scaled as if it were smaller, so that no scale is 0.
constexpr double kLeastExtreme = 0x1p-100;

Shape with_row(Shape shape, int64_t width) {
  shape.back() = width;
  return shape;
}

DType element_of(const Scheme* scheme) {
  if (scheme == nullptr) return DType::f16;
  if (scheme->is_float) return DType::fp8;
  return scheme->bits == 8 ? DType::i8 : DType::u8;
}

}  // namespace

RowPacking::RowPacking(std::string_view type, int64_t width)
    : scheme_(scheme_named(type)),
      width_(width),
      block_(width % kGroupSize == 0 ? kGroupSize : width),
      element_(element_of(scheme_)) {
  if (element_ != DType::u8) return;
  fields_ = 8 / scheme_->bits;
  while (width % fields_ != 0) fields_ /= 2;
}

std::vector<Type> RowPacking::types(const Shape& shape) const {
  if (scheme_ == nullptr) return {{element_, shape}};
  return {{element_, with_row(shape, width_ / fields_)}, {DType::bf16, with_row(shape, width_ / block_)}};
}

Value RowPacking::in_blocks(Value rows) const {
  Shape shape = with_row(rows.shape(), width_ / block_);
  shape.emplace_back(block_);
  return reshape(rows, shape);
}

/// With few bits a scale has either sign, so that a block's extreme goes to the negative end, which may be the longer.
Value RowPacking::scales_of(Value blocks) const {
  if (element_ != DType::u8)
    return maximum(reduce(Function::max, abs(blocks), {.keep = true}), kLeastExtreme) / scheme_->greatest;
  const Value high = maximum(reduce(Function::max, blocks, {.keep = true}), kLeastExtreme);
  const Value low = reduce(Function::min, blocks, {.keep = true});
  return where(high > -low, high, low) / -scheme_->zero;
}

Value RowPacking::codes_of(Value rows, Value scales) const {
  const bool is_unsigned = element_ == DType::u8;
  const Value levels =
      minimum(maximum(rows / scales, is_unsigned ? -scheme_->zero : -scheme_->greatest), scheme_->greatest);
  if (scheme_->is_float) return cast(levels, element_);
  return cast(is_unsigned ? round(levels) + scheme_->zero : round(levels), element_);
}

// Only the scales are computed ahead of the writes: each field of the codes comes straight from the rows.
PackedParts RowPacking::pack(Value rows) const {
  if (scheme_ == nullptr) return {cast(rows, element_)};
  const Value blocks = in_blocks(rows);
  const Value scales = cast(scales_of(blocks), DType::bf16);
  const Value each = reshape(broadcast_to(scales, blocks.shape()), rows.shape());
  const int64_t count = width_ / fields_;
  Value codes;
  for (int64_t field = 0; field < fields_; ++field) {
    const auto own = [&](Value x) { return slice(x, -1, {field * count, count}); };
    const Value part = codes_of(own(rows), widen(own(each)));
    codes = field == 0 ? part : codes | (part << static_cast<int>(field * scheme_->bits));
  }
  return {codes, squeeze(scales, -1)};
}

Value RowPacking::unpack(const PackedParts& parts) const {
  if (scheme_ == nullptr) return widen(parts[0]);
  const Shape shape = with_row(parts[0].shape(), width_);
  Value codes = parts[0];
  if (fields_ > 1) {
    const Value shifts = cast(iota(*codes.graph, {fields_, 1}, 0), DType::u8) * scheme_->bits;
    codes = reshape((unsqueeze(codes, -2) >> shifts) & ((1 << scheme_->bits) - 1), shape);
  }
  const Value levels = element_ == DType::u8 ? cast(codes, DType::f32) - scheme_->zero : cast(codes, DType::f32);
  return reshape(in_blocks(levels) * unsqueeze(widen(parts[1]), -1), shape);
}

}  // namespace tenon::lang
