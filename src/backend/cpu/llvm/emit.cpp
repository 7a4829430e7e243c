#include "backend/cpu/llvm/emit.h"

#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>

#include <array>

#include "backend/cpu/llvm/dot.h"
#include "backend/cpu/llvm/functions.h"
#include "support/error.h"

namespace tenon::cpu {
namespace {

using kernel::Instruction;
using kernel::Opcode;
using kernel::Reg;
using kernel::RegType;
using llvm::BasicBlock;
using llvm::Value;

/// The arguments of a `runtime::KernelFunction`.
enum Argument : uint8_t { kBuffers, kSizes, kTask, kScratch, kFault };

class Emitter {
 public:
  Emitter(const kernel::Kernel& kernel, const Target& target, llvm::Function& function)
      : kernel_(kernel),
        target_(target),
        function_(function),
        ir_(function.getContext()),
        values_(kernel.instructions.size()) {}

  void run() {
    ir_.SetInsertPoint(new_block());
    block(kernel_.body);
    ir_.CreateRet(ir_.getInt32(0));
  }

 private:
  BasicBlock* new_block() { return BasicBlock::Create(ir_.getContext(), "", &function_); }
  llvm::Type* type_of(const RegType& type) { return register_type(ir_.getContext(), type); }
  llvm::Type* stored_type(DType element, int lanes = 1) {
    return type_of({element == DType::boolean ? DType::u8 : element, lanes});
  }
  Value* value(Reg reg) const { return reg.valid() ? values_[reg.index] : nullptr; }

  Value* to_memory(Value* x, const RegType& type) {
    return ir_.CreateZExtOrBitCast(x, stored_type(type.element, type.lanes));
  }
  Value* from_memory(Value* x, const RegType& type) {
    return type.element == DType::boolean ? ir_.CreateIsNotNull(x) : x;
  }

  void block(const kernel::Block& body) {
    for (const Reg reg : body) {
      const Instruction& instruction = kernel_[reg];
      llvm::SmallVector<Value*> operands;
      for (const Reg operand : instruction.operands) operands.push_back(value(operand));
      values_[reg.index] =
          instruction.opcode < Opcode::load ? compute(instruction, operands) : act(instruction, operands);
    }
  }

  Value* compute(const Instruction& instruction, llvm::ArrayRef<Value*> operands) {
    const RegType& type = instruction.type;
    switch (instruction.opcode) {
      case Opcode::constant: return constant(type, instruction.immediate);
      case Opcode::parameter:
      case Opcode::buffer: {
        Value* table = function_.getArg(instruction.opcode == Opcode::buffer ? kBuffers : kSizes);
        return ir_.CreateLoad(type_of(type), ir_.CreateConstGEP1_64(type_of(type), table, instruction.immediate));
      }
      case Opcode::task: return function_.getArg(kTask);
      case Opcode::scratch: return ir_.CreatePtrAdd(function_.getArg(kScratch), operands[0]);
      case Opcode::advance: return ir_.CreateGEP(stored_type(type.element), operands[0], operands[1]);
      case Opcode::apply:
        return emit_apply(ir_, instruction.function, operands, kernel_[instruction.operands.back()].type.element, type,
                          target_);
      case Opcode::dot:
        return emit_dot(ir_, static_cast<kernel::Dot>(instruction.immediate), operands[0], operands[1], operands[2]);
      case Opcode::splat: return ir_.CreateVectorSplat(type.lanes, operands[0]);
      case Opcode::lane_numbers: return ir_.CreateStepVector(type_of(type));
      case Opcode::shuffle:
        if (type.lanes == 1) return ir_.CreateExtractElement(operands[0], instruction.picks[0]);
        return ir_.CreateShuffleVector(operands[0], operands[1], instruction.picks);
      default: return ir_.CreateOrReduce(operands[0]);
    }
  }

  Value* constant(const RegType& type, uint64_t bits) {
    llvm::Type* result = type_of(type);
    llvm::Type* integer = result->getWithNewType(ir_.getIntNTy(result->getScalarSizeInBits()));
    return ir_.CreateBitCast(llvm::ConstantInt::get(integer, bits), result);
  }

  Value* act(const Instruction& instruction, llvm::ArrayRef<Value*> operands) {
    const RegType& type = instruction.type;
    const llvm::Align align(size_of(type.element));
    llvm::Type* stored = stored_type(type.element, type.lanes);
    Value* zeros = llvm::Constant::getNullValue(stored);
    const auto addresses = [&] { return ir_.CreateGEP(stored->getScalarType(), operands[0], operands[1]); };
    switch (instruction.opcode) {
      case Opcode::load: {
        // Where the guard fails, reading the start of scratch memory instead is harmless and needs no branch.
        Value* address = operands[2] == nullptr
                             ? operands[0]
                             : ir_.CreateSelect(operands[2], operands[0], function_.getArg(kScratch));
        const auto whole = [&] { return ir_.CreateAlignedLoad(stored, address, align); };
        const auto part = [&] {
          return ir_.CreateMaskedLoad(stored, address, align, hidden(operands[1], stored), zeros);
        };
        return from_memory(under_mask(operands[1], whole, part), type);
      }
      case Opcode::store: {
        Value* x = to_memory(operands[1], type);
        // LLVM 22 makes this a scalar store itself, but forgets a truncation before it and writes too many bytes.
        if (const std::optional<unsigned> lane = sole_lane(operands[2])) {
          Value* element = ir_.CreateExtractElement(x, *lane);
          return ir_.CreateAlignedStore(element, ir_.CreateConstGEP1_32(element->getType(), operands[0], *lane), align);
        }
        return under_mask(
            operands[2], [&] { return ir_.CreateAlignedStore(x, operands[0], align); },
            [&] { return ir_.CreateMaskedStore(x, operands[0], align, hidden(operands[2], x->getType())); });
      }
      case Opcode::gather: return from_memory(gather(stored, addresses(), align, operands[2]), type);
      case Opcode::scatter:
        return ir_.CreateMaskedScatter(to_memory(operands[2], type), addresses(), align, operands[3]);
      case Opcode::prefetch:
        return ir_.CreateIntrinsic(llvm::Intrinsic::prefetch, {ir_.getPtrTy()},
                                   {operands[0], ir_.getInt32(0), ir_.getInt32(2), ir_.getInt32(1)});
      case Opcode::fault: fault(instruction.immediate, operands); return nullptr;
      case Opcode::loop: loop(kernel_.loops[instruction.immediate], operands[0], operands.drop_front()); return nullptr;
      default: unreachable("a variable belongs to its loop");
    }
  }

  /// An access under `mask`, if there is one. A target without masks takes a branch for each lane of `part`, so there
  /// one test spares the vectors that are whole.
  Value* under_mask(Value* mask, llvm::function_ref<Value*()> whole, llvm::function_ref<Value*()> part) {
    if (mask == nullptr) return whole();
    if (target_.has_masked_memory) return part();
    const std::array ways = {new_block(), new_block()};
    BasicBlock* after = new_block();
    ir_.CreateCondBr(ir_.CreateAndReduce(mask), ways[0], ways[1]);
    std::array<Value*, 2> results{};
    for (size_t way = 0; way < ways.size(); ++way) {
      ir_.SetInsertPoint(ways[way]);
      results[way] = way == 0 ? whole() : part();
      ir_.CreateBr(after);
    }
    ir_.SetInsertPoint(after);
    if (results[0]->getType()->isVoidTy()) return nullptr;
    llvm::PHINode* merged = ir_.CreatePHI(results[0]->getType(), ways.size());
    for (size_t way = 0; way < ways.size(); ++way) merged->addIncoming(results[way], ways[way]);
    return merged;
  }

  /// The mask of an access to `vector`, so that LLVM cannot see into it. LLVM 22 splits an access that is wider than
  /// AVX2's registers, and may make a part whose lanes it knows to be off into an access without a mask.
  Value* hidden(Value* mask, llvm::Type* vector) {
    constexpr unsigned kRegisterBits = 256;
    if (target_.processor != "x86-64-v3" || vector->getPrimitiveSizeInBits() <= kRegisterBits) return mask;
    const unsigned lanes = llvm::cast<llvm::FixedVectorType>(vector)->getNumElements();
    if (lanes * 8 > kRegisterBits) return mask;
    llvm::Type* words = llvm::FixedVectorType::get(ir_.getIntNTy(kRegisterBits / lanes), lanes);
    llvm::FunctionType* signature = llvm::FunctionType::get(words, {words}, /*isVarArg=*/false);
    Value* identity = llvm::InlineAsm::get(signature, "", "=x,0", /*hasSideEffects=*/false);
    return ir_.CreateIsNeg(ir_.CreateCall(signature, identity, {ir_.CreateSExt(mask, words)}));
  }

  /// The one lane that is on, if the mask is such a constant.
  static std::optional<unsigned> sole_lane(Value* mask) {
    const auto* constant = llvm::dyn_cast_or_null<llvm::Constant>(mask);
    const auto* type = constant != nullptr ? llvm::dyn_cast<llvm::FixedVectorType>(mask->getType()) : nullptr;
    std::optional<unsigned> found;
    for (unsigned lane = 0; type != nullptr && lane < type->getNumElements(); ++lane) {
      if (constant->getAggregateElement(lane)->isNullValue()) continue;
      if (found) return std::nullopt;
      found = lane;
    }
    return found;
  }

  Value* gather(llvm::Type* type, Value* addresses, llvm::Align align, Value* mask) {
    Value* zeros = llvm::Constant::getNullValue(type);
    if (mask == nullptr || target_.has_masked_memory)
      return ir_.CreateMaskedGather(type, addresses, align, mask, zeros);
    // Lanes that are off read scratch memory, which needs no branch.
    Value* harmless =
        ir_.CreateVectorSplat(llvm::cast<llvm::VectorType>(type)->getElementCount(), function_.getArg(kScratch));
    return ir_.CreateMaskedGather(type, ir_.CreateSelect(mask, addresses, harmless), align);
  }

  void fault(int64_t number, llvm::ArrayRef<Value*> operands) {
    BasicBlock* failed = new_block();
    BasicBlock* passed = new_block();
    ir_.CreateCondBr(operands[0], failed, passed, llvm::MDBuilder(ir_.getContext()).createUnlikelyBranchWeights());
    ir_.SetInsertPoint(failed);
    for (int shown = 0; shown < 2; ++shown) {
      ir_.CreateStore(operands[1 + shown], ir_.CreateConstGEP1_64(ir_.getInt64Ty(), function_.getArg(kFault), shown));
    }
    ir_.CreateRet(ir_.getInt32(number));
    ir_.SetInsertPoint(passed);
  }

  llvm::PHINode* merge(Reg reg, Value* first, BasicBlock* from) {
    llvm::PHINode* merged = ir_.CreatePHI(first->getType(), 2);
    merged->addIncoming(first, from);
    values_[reg.index] = merged;
    return merged;
  }

  void loop(const kernel::Loop& parts, Value* count, llvm::ArrayRef<Value*> initial) {
    BasicBlock* before = ir_.GetInsertBlock();
    BasicBlock* first = new_block();
    BasicBlock* after = new_block();
    const bool certain =
        llvm::isa<llvm::ConstantInt>(count) && llvm::cast<llvm::ConstantInt>(count)->getSExtValue() > 0;
    if (certain) {
      ir_.CreateBr(first);
    } else {
      ir_.CreateCondBr(ir_.CreateICmpSGT(count, ir_.getInt64(0)), first, after);
    }

    ir_.SetInsertPoint(first);
    llvm::PHINode* counter = merge(parts.counter, ir_.getInt64(0), before);
    llvm::SmallVector<llvm::PHINode*> carried;
    for (size_t position = 0; position < initial.size(); ++position)
      carried.push_back(merge(parts.carried[position], initial[position], before));
    block(parts.body);
    BasicBlock* last = ir_.GetInsertBlock();
    Value* next = ir_.CreateAdd(counter, ir_.getInt64(1), "", true, true);
    counter->addIncoming(next, last);
    ir_.CreateCondBr(ir_.CreateICmpNE(next, count), first, after);

    after->moveAfter(last);
    ir_.SetInsertPoint(after);
    for (size_t position = 0; position < initial.size(); ++position) {
      carried[position]->addIncoming(value(parts.next[position]), last);
      llvm::PHINode* result = merge(parts.results[position], value(parts.next[position]), last);
      if (!certain) result->addIncoming(initial[position], before);
    }
  }

  const kernel::Kernel& kernel_;
  const Target& target_;
  llvm::Function& function_;
  llvm::IRBuilder<> ir_;
  std::vector<Value*> values_;
};

}  // namespace

void emit_function(const kernel::Kernel& kernel, const std::string& name, const Target& target, llvm::Module& module) {
  llvm::LLVMContext& context = module.getContext();
  llvm::Type* pointer = llvm::PointerType::get(context, 0);
  auto* type = llvm::FunctionType::get(llvm::Type::getInt32Ty(context),
                                       {pointer, pointer, llvm::Type::getInt64Ty(context), pointer, pointer}, false);
  llvm::Function* function = llvm::Function::Create(type, llvm::Function::ExternalLinkage, name, module);
  function->setDoesNotThrow();
  function->addFnAttr("prefer-vector-width", std::to_string(8 * target.vector_bytes));
  Emitter(kernel, target, *function).run();
}

}  // namespace tenon::cpu
