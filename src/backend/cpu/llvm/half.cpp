#include "backend/cpu/llvm/half.h"

namespace tenon::cpu {
namespace {

using llvm::Value;
using Builder = llvm::IRBuilder<>;

/// The bits that an f32's fraction has beyond an f16's, and the difference of their exponents' biases, in place.
constexpr int kDroppedBits = 13;
constexpr uint32_t kRebias = (127 - 15) << 23;
constexpr uint32_t kInfinity = 0x7f800000;
constexpr uint32_t kHalfInfinity = 0x7c00;
constexpr uint32_t kLeastNormalHalf = 0x0400;

llvm::Type* with_elements(const Value* like, llvm::Type* element) { return like->getType()->getWithNewType(element); }
Value* integer(const Value* like, uint32_t value) { return llvm::ConstantInt::get(like->getType(), value); }

/// `bits` shifted right, to the nearest even number.
Value* shift_rounding(Builder& ir, Value* bits, int count) {
  Value* bias = ir.CreateAdd(ir.CreateAnd(ir.CreateLShr(bits, count), 1), integer(bits, (1 << (count - 1)) - 1));
  return ir.CreateLShr(ir.CreateAdd(bits, bias), count);
}

/// The bits of the f32 for those of an f16, both as 32-bit integers.
Value* widen_by_integers(Builder& ir, Value* bits) {
  llvm::Type* single = with_elements(bits, ir.getFloatTy());
  Value* magnitude = ir.CreateAnd(bits, 0x7fff);
  Value* placed = ir.CreateShl(magnitude, kDroppedBits);
  Value* subnormal = ir.CreateFMul(ir.CreateSIToFP(magnitude, single), llvm::ConstantFP::get(single, 0x1p-24));
  Value* finite =
      ir.CreateSelect(ir.CreateICmpULT(magnitude, integer(bits, kLeastNormalHalf)),
                      ir.CreateBitCast(subnormal, bits->getType()), ir.CreateAdd(placed, integer(bits, kRebias)));
  Value* result = ir.CreateSelect(ir.CreateICmpULT(magnitude, integer(bits, kHalfInfinity)), finite,
                                  ir.CreateOr(placed, kInfinity));
  return ir.CreateOr(result, ir.CreateShl(ir.CreateAnd(bits, 0x8000), 16));
}

/// The reverse.
Value* narrow_by_integers(Builder& ir, Value* bits) {
  llvm::Type* single = with_elements(bits, ir.getFloatTy());
  Value* magnitude = ir.CreateAnd(bits, 0x7fffffff);
  Value* normal = ir.CreateBinaryIntrinsic(
      llvm::Intrinsic::umin, shift_rounding(ir, ir.CreateSub(magnitude, integer(bits, kRebias)), kDroppedBits),
      integer(bits, kHalfInfinity));
  // The last place of 0.5 is that of a subnormal f16, so adding it rounds.
  Value* sum = ir.CreateFAdd(ir.CreateBitCast(magnitude, single), llvm::ConstantFP::get(single, 0.5));
  Value* subnormal = ir.CreateAnd(ir.CreateBitCast(sum, bits->getType()), 0xffff);
  Value* is_subnormal = ir.CreateICmpULT(magnitude, integer(bits, kRebias + (kLeastNormalHalf << kDroppedBits)));
  Value* result = ir.CreateSelect(ir.CreateICmpUGT(magnitude, integer(bits, kInfinity)), integer(bits, 0x7e00),
                                  ir.CreateSelect(is_subnormal, subnormal, normal));
  return ir.CreateOr(result, ir.CreateAnd(ir.CreateLShr(bits, 16), 0x8000));
}

}  // namespace

Value* widen_half(Builder& ir, Value* bits, DType from, const Target& target) {
  llvm::Type* single = with_elements(bits, ir.getFloatTy());
  if (from == DType::f16 && target.has_half_conversions)
    return ir.CreateFPExt(ir.CreateBitCast(bits, with_elements(bits, ir.getHalfTy())), single);
  Value* wide = ir.CreateZExt(bits, with_elements(bits, ir.getInt32Ty()));
  return ir.CreateBitCast(from == DType::f16 ? widen_by_integers(ir, wide) : ir.CreateShl(wide, 16), single);
}

Value* narrow_to_half(Builder& ir, Value* x, DType to, const Target& target) {
  llvm::Type* half_bits = with_elements(x, ir.getInt16Ty());
  if (to == DType::f16 && target.has_half_conversions)
    return ir.CreateBitCast(ir.CreateFPTrunc(x, with_elements(x, ir.getHalfTy())), half_bits);
  Value* bits = ir.CreateBitCast(x, with_elements(x, ir.getInt32Ty()));
  if (to == DType::f16) return ir.CreateTrunc(narrow_by_integers(ir, bits), half_bits);
  Value* rounded = ir.CreateTrunc(shift_rounding(ir, bits, 16), half_bits);
  return ir.CreateSelect(ir.CreateFCmpUNO(x, x), integer(rounded, 0x7fc0), rounded);
}

}  // namespace tenon::cpu
