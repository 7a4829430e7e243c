// The basic scalar functions as LLVM IR, with the meaning that ops/arithmetic.h gives them.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include "ir/target.h"
#include "kernel/kernel.h"

namespace tenon::cpu {

/// The type of a register. A bool is one bit, and f16 and bf16 are their bits.
llvm::Type* register_type(llvm::LLVMContext& context, const kernel::RegType& type);

/// `function` of `operands`, of which the last has elements of type `from`.
llvm::Value* emit_apply(llvm::IRBuilder<>& ir, Function function, llvm::ArrayRef<llvm::Value*> operands, DType from,
                        const kernel::RegType& result, const Target& target);

}  // namespace tenon::cpu
