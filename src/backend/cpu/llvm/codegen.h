// From the kernel IR to machine code. No LLVM header shows through.
#pragma once

#include <string>

#include "ir/target.h"
#include "kernel/kernel.h"

namespace tenon::cpu {

/// What to make of a kernel.
enum class CodeForm : uint8_t { llvm_ir, assembly, object };

/// The kernel as a `runtime::KernelFunction` called `name`. Several threads may call at once.
std::string compile_kernel(const kernel::Kernel& kernel, const std::string& name, const Target& target, CodeForm form);

}  // namespace tenon::cpu
