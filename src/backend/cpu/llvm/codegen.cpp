#include "backend/cpu/llvm/codegen.h"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/LLVMContext.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>

#include <algorithm>
#include <mutex>
#include <set>

#include "backend/cpu/llvm/emit.h"
#include "support/error.h"

namespace tenon::cpu {
namespace {

/// Registers the code generator of an architecture when it is first needed.
void initialize_architecture(llvm::Triple::ArchType architecture) {
  static std::mutex mutex;
  static std::set<llvm::Triple::ArchType> ready;
  const std::scoped_lock lock(mutex);
  if (ready.empty()) {
    // Looking a target up reads every entry of the registry, so they are all made before any thread does.
    LLVMInitializeX86TargetInfo();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeRISCVTargetInfo();
    // Strength reduction would take half of the time, and the generators step their hot addresses themselves. This copy
    // of LLVM is linked privately, so the option reaches no other.
    llvm::cl::getRegisteredOptions().lookup("disable-lsr")->addOccurrence(0, "disable-lsr", "true");
  }
  if (!ready.insert(architecture).second) return;
  if (architecture == llvm::Triple::x86_64) {
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
  } else if (architecture == llvm::Triple::aarch64) {
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
  } else {
    LLVMInitializeRISCVTarget();
    LLVMInitializeRISCVTargetMC();
    LLVMInitializeRISCVAsmPrinter();
  }
}

std::unique_ptr<llvm::TargetMachine> create_machine(const Target& target) {
  const llvm::Triple triple(llvm::Triple::normalize(target.triple));
  initialize_architecture(triple.getArch());
  std::string problem;
  const llvm::Target* found = llvm::TargetRegistry::lookupTarget(triple, problem);
  if (found == nullptr) fail("this build cannot generate code for {}: {}", target.name, problem);
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  options.MCOptions.ABIName = target.abi;
  return std::unique_ptr<llvm::TargetMachine>(
      found->createTargetMachine(triple, target.processor, target.features, options, llvm::Reloc::PIC_,
                                 llvm::CodeModel::Small, llvm::CodeGenOptLevel::Default));
}

/// LLVM would make `x > c ? x : c` AArch64's fmaxnm, which gives NaN rather than `c` for a signalling NaN, and likewise
/// for `<`. A fence hides the pattern, and is no instruction.
void keep_selections(llvm::Function& function) {
  for (llvm::Instruction& select : llvm::instructions(function)) {
    llvm::Value* first = nullptr;
    llvm::Value* second = nullptr;
    if (llvm::matchSelectPattern(&select, first, second).NaNBehavior != llvm::SPNB_RETURNS_OTHER) continue;
    llvm::IRBuilder<> ir(&select);
    for (llvm::Use& choice : llvm::drop_begin(select.operands())) {
      if (!llvm::isa<llvm::Constant>(choice)) choice = ir.CreateArithmeticFence(choice, choice->getType());
    }
  }
}

}  // namespace

std::string compile_kernel(const kernel::Kernel& kernel, const std::string& name, const Target& target, CodeForm form) {
  const std::unique_ptr<llvm::TargetMachine> machine = create_machine(target);
  llvm::LLVMContext context;
  llvm::Module module(name, context);
  module.setTargetTriple(machine->getTargetTriple());
  module.setDataLayout(machine->createDataLayout());
  emit_function(kernel, name, target, module);
  if (machine->getTargetTriple().isAArch64()) std::ranges::for_each(module, keep_selections);

  llvm::SmallString<0> bytes;
  llvm::raw_svector_ostream stream(bytes);
  if (llvm::verifyModule(module, &stream)) unreachable(std::string(bytes));
  if (form == CodeForm::llvm_ir) {
    module.print(stream, nullptr);
    return std::string(bytes);
  }
  // The builder has already shared and hoisted what it can, so only the code generator runs.
  llvm::legacy::PassManager passes;
  const auto file = form == CodeForm::object ? llvm::CodeGenFileType::ObjectFile : llvm::CodeGenFileType::AssemblyFile;
  expect(!machine->addPassesToEmitFile(passes, stream, nullptr, file), "the target can emit code");
  passes.run(module);
  return std::string(bytes);
}

}  // namespace tenon::cpu
