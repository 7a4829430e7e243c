// Converting between f32 and the 16-bit floats, whose registers hold their bits.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include "ir/dtype.h"
#include "ir/target.h"

namespace tenon::cpu {

/// The f32 with the value of `bits`, which is an f16 or a bf16.
llvm::Value* widen_half(llvm::IRBuilder<>& ir, llvm::Value* bits, DType from, const Target& target);

/// The f32 `x`, rounded to the nearest even f16 or bf16.
llvm::Value* narrow_to_half(llvm::IRBuilder<>& ir, llvm::Value* x, DType to, const Target& target);

}  // namespace tenon::cpu
