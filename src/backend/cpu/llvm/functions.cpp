#include "backend/cpu/llvm/functions.h"

#include <algorithm>
#include <cmath>

#include "backend/cpu/llvm/half.h"
#include "support/error.h"

namespace tenon::cpu {
namespace {

using llvm::ConstantInt;
using llvm::Value;
namespace Intrinsic = llvm::Intrinsic;
using Builder = llvm::IRBuilder<>;

Value* truncate(Builder& ir, Value* x, const Target& target) {
  if (target.has_vector_truncation || !x->getType()->isVectorTy()) return ir.CreateUnaryIntrinsic(Intrinsic::trunc, x);
  return ir.CreateCopySign(ir.CreateUnaryIntrinsic(Intrinsic::floor, ir.CreateUnaryIntrinsic(Intrinsic::fabs, x)), x);
}

/// The same as `to_integer` for a type within the range of i32. LLVM's saturating conversion takes each lane apart on
/// x86.
Value* to_short_integer(Builder& ir, Value* x, llvm::Type* type, bool has_sign) {
  const unsigned bits = type->getScalarSizeInBits();
  const auto number = [&](double value) { return llvm::ConstantFP::get(x->getType(), value); };
  const double end = std::ldexp(1, static_cast<int>(bits) - (has_sign ? 1 : 0));
  if (has_sign) x = ir.CreateSelect(ir.CreateFCmpUNO(x, x), number(0), x);
  Value* least = number(has_sign ? -end : 0);
  x = ir.CreateSelect(ir.CreateFCmpOGT(x, least), x, least);
  if (bits == 32)
    return ir.CreateSelect(ir.CreateFCmpOLT(x, number(end)), ir.CreateFPToSI(x, type),
                           ConstantInt::get(type, INT32_MAX));
  x = ir.CreateSelect(ir.CreateFCmpOLT(x, number(end - 1)), x, number(end - 1));
  return ir.CreateTrunc(ir.CreateFPToSI(x, type->getWithNewBitWidth(32)), type);
}

/// The float `x`, cut towards zero and saturated. NaN gives 0.
Value* to_integer(Builder& ir, Value* x, llvm::Type* type, bool has_sign, const Target& target) {
  if (target.has_vector_truncation && type->isVectorTy() && type->getScalarSizeInBits() < (has_sign ? 64 : 32))
    return to_short_integer(ir, x, type, has_sign);
  if (target.has_vector_truncation || !type->isVectorTy())
    return ir.CreateIntrinsic(has_sign ? Intrinsic::fptosi_sat : Intrinsic::fptoui_sat, {type, x->getType()}, {x});
  const unsigned bits = type->getScalarSizeInBits();
  const int magnitude_bits = static_cast<int>(bits) - (has_sign ? 1 : 0);
  const auto number = [&](double value) { return llvm::ConstantFP::get(x->getType(), value); };
  const double end = std::ldexp(1, magnitude_bits);
  // The rounding conversion is signed, so the upper half of an unsigned range goes through the negative numbers.
  Value* whole = truncate(ir, x, target);
  if (magnitude_bits == 32 || magnitude_bits == 64)
    whole = ir.CreateSelect(ir.CreateFCmpOGE(x, number(end / 2)), ir.CreateFSub(whole, number(end)), whole);
  llvm::Type* wide = type->getWithNewBitWidth(std::max(bits, 32U));
  Value* result = ir.CreateTrunc(ir.CreateIntrinsic(Intrinsic::lrint, {wide, x->getType()}, {whole}), type);
  const llvm::APInt most = llvm::APInt::getLowBitsSet(bits, magnitude_bits);
  result = ir.CreateSelect(ir.CreateFCmpOGE(x, number(end)), ConstantInt::get(type, most), result);
  result = ir.CreateSelect(ir.CreateFCmpOLT(x, number(has_sign ? -end : 0)), ConstantInt::get(type, ~most), result);
  return ir.CreateSelect(ir.CreateFCmpUNO(x, x), llvm::Constant::getNullValue(type), result);
}

Value* convert(Builder& ir, Value* x, DType from, const kernel::RegType& result, const Target& target) {
  const DType to = result.element;
  if (from == to) return x;
  if (is_half(from)) return convert(ir, widen_half(ir, x, from, target), DType::f32, result, target);
  if (is_half(to)) return narrow_to_half(ir, convert(ir, x, from, {DType::f32, result.lanes}, target), to, target);
  llvm::Type* type = register_type(ir.getContext(), result);
  Value* zero = llvm::Constant::getNullValue(x->getType());
  if (to == DType::boolean) return is_float(from) ? ir.CreateFCmpUNE(x, zero) : ir.CreateICmpNE(x, zero);
  if (is_float(from) && is_float(to)) return ir.CreateFPCast(x, type);
  if (is_float(from)) return to_integer(ir, x, type, is_signed(to), target);
  if (is_float(to)) return is_signed(from) ? ir.CreateSIToFP(x, type) : ir.CreateUIToFP(x, type);
  return ir.CreateIntCast(x, type, is_signed(from));
}

Value* of_floats(Builder& ir, Function function, llvm::ArrayRef<Value*> operands) {
  Value* a = operands.front();
  Value* b = operands.back();
  const auto call = [&](Intrinsic::ID name) { return ir.CreateIntrinsic(name, {a->getType()}, operands); };
  const bool is_number = llvm::isa<llvm::Constant>(b) && !llvm::cast<llvm::Constant>(b)->isNaN();
  const auto first_if = [&](Value* wins) {
    return ir.CreateSelect(ir.CreateFCmpUNO(a, a), a, ir.CreateSelect(wins, a, b));
  };
  switch (function) {
    case Function::add: return ir.CreateFAdd(a, b);
    case Function::subtract: return ir.CreateFSub(a, b);
    case Function::multiply: return ir.CreateFMul(a, b);
    case Function::divide: return ir.CreateFDiv(a, b);
    case Function::remainder: return ir.CreateFRem(a, b);
    case Function::negate: return ir.CreateFNeg(a);
    case Function::abs: return call(Intrinsic::fabs);
    case Function::max:
      return is_number ? ir.CreateSelect(ir.CreateFCmpUGT(a, b), a, b) : first_if(ir.CreateFCmpOGT(a, b));
    case Function::min:
      return is_number ? ir.CreateSelect(ir.CreateFCmpULT(a, b), a, b) : first_if(ir.CreateFCmpOLT(a, b));
    case Function::fma: return call(Intrinsic::fma);
    case Function::sqrt: return call(Intrinsic::sqrt);
    case Function::floor: return call(Intrinsic::floor);
    case Function::ceil: return call(Intrinsic::ceil);
    case Function::round: return call(Intrinsic::roundeven);

    case Function::equal: return ir.CreateFCmpOEQ(a, b);
    case Function::not_equal: return ir.CreateFCmpUNE(a, b);
    case Function::less: return ir.CreateFCmpOLT(a, b);
    case Function::less_equal: return ir.CreateFCmpOLE(a, b);
    default: unreachable("the function takes floats");
  }
}

/// The least integer divided by -1 would trap, so that divisor is taken apart.
Value* divide_signed(Builder& ir, Function function, Value* a, Value* b) {
  Value* negates = ir.CreateICmpEQ(b, llvm::Constant::getAllOnesValue(b->getType()));
  Value* safe = ir.CreateSelect(negates, ConstantInt::get(b->getType(), 1), b);
  if (function == Function::remainder) return ir.CreateSRem(a, safe);
  return ir.CreateSelect(negates, ir.CreateNeg(a), ir.CreateSDiv(a, safe));
}

Value* shift(Builder& ir, Function function, Value* a, Value* count, bool has_sign) {
  Value* most = ConstantInt::get(a->getType(), a->getType()->getScalarSizeInBits() - 1);
  Value* within = ir.CreateICmpULE(count, most);
  if (function == Function::shift_right && has_sign) return ir.CreateAShr(a, ir.CreateSelect(within, count, most));
  Value* shifted = function == Function::shift_left ? ir.CreateShl(a, count) : ir.CreateLShr(a, count);
  return ir.CreateSelect(within, shifted, llvm::Constant::getNullValue(a->getType()));
}

Value* of_integers(Builder& ir, Function function, Value* a, Value* b, bool has_sign) {
  switch (function) {
    case Function::add: return ir.CreateAdd(a, b);
    case Function::subtract: return ir.CreateSub(a, b);
    case Function::multiply: return ir.CreateMul(a, b);
    case Function::divide: return has_sign ? divide_signed(ir, function, a, b) : ir.CreateUDiv(a, b);
    case Function::remainder: return has_sign ? divide_signed(ir, function, a, b) : ir.CreateURem(a, b);
    case Function::negate: return ir.CreateNeg(a);
    case Function::abs: return has_sign ? ir.CreateBinaryIntrinsic(Intrinsic::abs, a, ir.getFalse()) : a;
    case Function::max: return ir.CreateBinaryIntrinsic(has_sign ? Intrinsic::smax : Intrinsic::umax, a, b);
    case Function::min: return ir.CreateBinaryIntrinsic(has_sign ? Intrinsic::smin : Intrinsic::umin, a, b);
    case Function::equal: return ir.CreateICmpEQ(a, b);
    case Function::not_equal: return ir.CreateICmpNE(a, b);
    case Function::less: return has_sign ? ir.CreateICmpSLT(a, b) : ir.CreateICmpULT(a, b);
    case Function::less_equal: return has_sign ? ir.CreateICmpSLE(a, b) : ir.CreateICmpULE(a, b);
    case Function::bit_and: return ir.CreateAnd(a, b);
    case Function::bit_or: return ir.CreateOr(a, b);
    case Function::bit_xor: return ir.CreateXor(a, b);
    case Function::bit_not: return ir.CreateNot(a);
    case Function::shift_left:
    case Function::shift_right: return shift(ir, function, a, b, has_sign);
    default: unreachable("the function takes integers");
  }
}

}  // namespace

llvm::Type* register_type(llvm::LLVMContext& context, const kernel::RegType& type) {
  if (type.pointer) return llvm::PointerType::get(context, 0);
  llvm::Type* element = llvm::Type::getIntNTy(context, type.element == DType::boolean ? 1 : 8 * size_of(type.element));
  if (type.element == DType::f32) element = llvm::Type::getFloatTy(context);
  if (type.element == DType::f64) element = llvm::Type::getDoubleTy(context);
  return type.lanes == 1 ? element : llvm::FixedVectorType::get(element, type.lanes);
}

Value* emit_apply(Builder& ir, Function function, llvm::ArrayRef<Value*> operands, DType from,
                  const kernel::RegType& result, const Target& target) {
  switch (function) {
    case Function::select: return ir.CreateSelect(operands[0], operands[1], operands[2]);
    case Function::cast: return convert(ir, operands[0], from, result, target);
    case Function::trunc: return truncate(ir, operands[0], target);
    case Function::bitcast: return ir.CreateBitCast(operands[0], register_type(ir.getContext(), result));
    default: break;
  }
  return is_float(from) ? of_floats(ir, function, operands)
                        : of_integers(ir, function, operands.front(), operands.back(), is_signed(from));
}

}  // namespace tenon::cpu
