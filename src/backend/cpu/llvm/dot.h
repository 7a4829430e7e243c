// The instructions that multiply and add narrow numbers within each lane.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include "kernel/kernel.h"

namespace tenon::cpu {

/// `sums` plus the products of `left` and `right`, all of which are vectors of i32 as wide as the target's.
llvm::Value* emit_dot(llvm::IRBuilder<>& ir, kernel::Dot kind, llvm::Value* sums, llvm::Value* left,
                      llvm::Value* right);

}  // namespace tenon::cpu
