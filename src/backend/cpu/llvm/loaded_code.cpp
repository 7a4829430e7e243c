#include "backend/cpu/llvm/loaded_code.h"

#include <llvm/ExecutionEngine/Orc/AbsoluteSymbols.h>
#include <llvm/ExecutionEngine/Orc/Core.h>
#include <llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h>
#include <llvm/ExecutionEngine/Orc/SelfExecutorProcessControl.h>

#include <bit>
#include <cmath>
#include <cstring>

#include "ir/dtype.h"
#include "support/error.h"

namespace tenon::cpu {
namespace {

namespace orc = llvm::orc;

void require(llvm::Error error) {
  if (error) fail("cannot load the generated code: {}", llvm::toString(std::move(error)));
}

template <typename T>
T require(llvm::Expected<T> result) {
  require(result.takeError());
  return std::move(*result);
}

/// Without instructions for bf16, LLVM carries one as an f32, and calls this to narrow it again. The result lies in the
/// low bits of a register for floats, whose others RISC-V wants set.
float narrow_to_bf16(float x) {
  const auto bits = std::bit_cast<uint32_t>(x);
  const uint64_t narrow = (bits & 0xffff) == 0 ? bits >> 16 : Scalar::of(DType::bf16, x).bits;
  return std::bit_cast<float>(static_cast<uint32_t>(narrow) | 0xffff0000);
}

/// All that generated code may call. Each is exact, so the C library's version does not show in a result.
orc::SymbolMap library_functions(orc::ExecutionSession& session) {
  orc::SymbolMap symbols;
  const auto offer = [&](const char* name, auto* function) {
    symbols[session.intern(name)] = orc::ExecutorSymbolDef::fromPtr(function, llvm::JITSymbolFlags::Exported);
  };
  offer("fmodf", &::fmodf);
  offer("fmod", static_cast<double (*)(double, double)>(::fmod));
  offer("__truncsfbf2", &narrow_to_bf16);
  offer("memset", &::memset);
  offer("memcpy", &::memcpy);
  return symbols;
}

}  // namespace

struct LoadedCode::Linker {
  orc::ExecutionSession session{
      require(orc::SelfExecutorProcessControl::Create(nullptr, std::make_unique<orc::InPlaceTaskDispatcher>()))};
  orc::ObjectLinkingLayer layer{session};

  ~Linker() { llvm::consumeError(session.endSession()); }
};

LoadedCode::LoadedCode(const std::vector<ObjectCode>& objects) {
  if (objects.empty()) return;
  linker_ = std::make_unique<Linker>();
  orc::JITDylib& library = linker_->session.createBareJITDylib("kernels");
  require(library.define(orc::absoluteSymbols(library_functions(linker_->session))));
  for (const ObjectCode& object : objects) {
    if (!object.bytes.empty())
      require(linker_->layer.add(library, llvm::MemoryBuffer::getMemBufferCopy(object.bytes, object.name)));
    kernels_.push_back(require(linker_->session.lookup({&library}, object.name)).toPtr<runtime::KernelFunction>());
  }
}

LoadedCode::~LoadedCode() = default;

}  // namespace tenon::cpu
