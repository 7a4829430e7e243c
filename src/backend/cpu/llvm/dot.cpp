#include "backend/cpu/llvm/dot.h"

#include <llvm/IR/IntrinsicsX86.h>

namespace tenon::cpu {
namespace {

using llvm::Value;
namespace Intrinsic = llvm::Intrinsic;

unsigned bits_in(const Value* vector) { return vector->getType()->getPrimitiveSizeInBits(); }

Value* as_lanes_of(llvm::IRBuilder<>& ir, Value* vector, unsigned bits) {
  return ir.CreateBitCast(vector, llvm::FixedVectorType::get(ir.getIntNTy(bits), bits_in(vector) / bits));
}

/// Calls the intrinsic for 256 or for 512 bits, on operands of whatever type it wants.
Value* call(llvm::IRBuilder<>& ir, Intrinsic::ID narrow, Intrinsic::ID wide, llvm::SmallVector<Value*> operands) {
  llvm::Function* function =
      Intrinsic::getOrInsertDeclaration(ir.GetInsertBlock()->getModule(), bits_in(operands[0]) == 512 ? wide : narrow);
  for (unsigned position = 0; position < operands.size(); ++position)
    operands[position] = ir.CreateBitCast(operands[position], function->getArg(position)->getType());
  return ir.CreateCall(function, operands);
}

/// Moves the signs of the left bytes to the right ones.
void move_signs(llvm::IRBuilder<>& ir, Value*& left, Value*& right) {
  left = as_lanes_of(ir, left, 8);
  right = as_lanes_of(ir, right, 8);
  right = bits_in(left) == 512 ? ir.CreateSelect(ir.CreateIsNeg(left), ir.CreateNeg(right), right)
                               : call(ir, Intrinsic::x86_avx2_psign_b, Intrinsic::not_intrinsic, {right, left});
  left = ir.CreateBinaryIntrinsic(Intrinsic::abs, left, ir.getFalse());
}

}  // namespace

Value* emit_dot(llvm::IRBuilder<>& ir, kernel::Dot kind, Value* sums, Value* left, Value* right) {
  using kernel::Dot;
  if (kind == Dot::quads)
    return call(ir, Intrinsic::x86_avx512_vpdpbusd_256, Intrinsic::x86_avx512_vpdpbusd_512, {sums, left, right});
  if (kind == Dot::halves)
    return ir.CreateAdd(sums,
                        call(ir, Intrinsic::x86_avx2_pmadd_wd, Intrinsic::x86_avx512_pmaddw_d_512, {left, right}));
  if (kind == Dot::signed_pairs) move_signs(ir, left, right);
  Value* pairs = call(ir, Intrinsic::x86_avx2_pmadd_ub_sw, Intrinsic::x86_avx512_pmaddubs_w_512, {left, right});
  return ir.CreateBitCast(ir.CreateAdd(as_lanes_of(ir, sums, 16), pairs), sums->getType());
}

}  // namespace tenon::cpu
