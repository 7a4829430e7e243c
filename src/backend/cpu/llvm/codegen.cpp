#include "backend/cpu/llvm/codegen.h"

#include <llvm/IR/LLVMContext.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>

#include <mutex>

#include "backend/cpu/llvm/emit.h"
#include "support/error.h"

namespace tenon::cpu {
namespace {

std::unique_ptr<llvm::TargetMachine> create_machine(const Target& target) {
  initialize_llvm();
  const llvm::Triple triple(target.triple);
  std::string problem;
  const llvm::Target* found = llvm::TargetRegistry::lookupTarget(triple, problem);
  if (found == nullptr) fail("this build cannot generate code for {}: {}", target.name, problem);
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  return std::unique_ptr<llvm::TargetMachine>(found->createTargetMachine(triple, target.processor, "", options,
                                                                         llvm::Reloc::PIC_, llvm::CodeModel::Small,
                                                                         llvm::CodeGenOptLevel::Default));
}

}  // namespace

void initialize_llvm() {
  static std::once_flag once;
  std::call_once(once, [] {
    llvm::InitializeNativeTarget();
    llvm::InitializeNativeTargetAsmPrinter();
    // Strength reduction would take half of the time, and the generators step their hot addresses themselves. This copy
    // of LLVM is linked privately, so the option reaches no other.
    llvm::cl::getRegisteredOptions().lookup("disable-lsr")->addOccurrence(0, "disable-lsr", "true");
  });
}

std::string compile_kernel(const kernel::Kernel& kernel, const std::string& name, const Target& target, CodeForm form) {
  const std::unique_ptr<llvm::TargetMachine> machine = create_machine(target);
  llvm::LLVMContext context;
  llvm::Module module(name, context);
  module.setTargetTriple(machine->getTargetTriple());
  module.setDataLayout(machine->createDataLayout());
  emit_function(kernel, name, target, module);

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
