// The kernel IR as LLVM IR.
#pragma once

#include <string>

#include "ir/target.h"
#include "kernel/kernel.h"

namespace llvm {
class Module;
}

namespace tenon::cpu {

/// Adds the kernel to `module` as a function called `name`.
void emit_function(const kernel::Kernel& kernel, const std::string& name, const Target& target, llvm::Module& module);

}  // namespace tenon::cpu
