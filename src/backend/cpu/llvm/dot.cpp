#include "backend/cpu/llvm/dot.h"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IntrinsicsAArch64.h>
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

/// One byte of each 16-bit half, widened in place.
Value* byte_of_halves(llvm::IRBuilder<>& ir, Value* vector, bool odd, bool has_sign) {
  Value* halves = as_lanes_of(ir, vector, 16);
  if (!has_sign) return odd ? ir.CreateLShr(halves, 8) : ir.CreateAnd(halves, 0xff);
  return ir.CreateAShr(odd ? halves : ir.CreateShl(halves, 8), 8);
}

/// ARM's instruction, on each 128 bits.
Value* signed_quads(llvm::IRBuilder<>& ir, Value* sums, Value* left, Value* right) {
  llvm::SmallVector<Value*> parts;
  for (unsigned first = 0; first < bits_in(sums) / 32; first += 4) {
    const auto part = [&](Value* vector) {
      return ir.CreateShuffleVector(vector, llvm::createSequentialMask(first, 4, 0));
    };
    Value* before = part(sums);
    Value* bytes = as_lanes_of(ir, part(left), 8);
    parts.push_back(ir.CreateIntrinsic(Intrinsic::aarch64_neon_sdot, {before->getType(), bytes->getType()},
                                       {before, bytes, as_lanes_of(ir, part(right), 8)}));
  }
  return llvm::concatenateVectors(ir, parts);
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
  if (kind == Dot::signed_quads) return signed_quads(ir, sums, left, right);
  if (kind == Dot::bf16_pairs)
    return ir.CreateBitCast(
        call(ir, Intrinsic::x86_avx512bf16_dpbf16ps_256, Intrinsic::x86_avx512bf16_dpbf16ps_512, {sums, left, right}),
        sums->getType());
  if (kind == Dot::even_bytes || kind == Dot::odd_bytes) {
    const bool odd = kind == Dot::odd_bytes;
    return emit_dot(ir, Dot::halves, sums, byte_of_halves(ir, left, odd, false), byte_of_halves(ir, right, odd, true));
  }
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
