#include "backend/gpu/early_loads.h"

#include <algorithm>
#include <set>

namespace tenon::gpu {
namespace {

using namespace kernel;

/// The bytes of a multiprocessor's registers, and of one thread's, that early loads may fill.
constexpr int kWorkgroupBytes = 192 << 10;
constexpr int kThreadBytes = 768;

class Mover {
 public:
  Mover(const Kernel& kernel, const Unit& unit, const Block& block)
      : kernel_(kernel),
        unit_(unit),
        block_(block),
        waiting_(block.begin(), block.end()),
        bytes_(std::min(kThreadBytes, kWorkgroupBytes / kernel.threads)) {
    for (const Reg reg : block) {
      if (kernel[reg].opcode != Opcode::loop) continue;
      const std::vector<Reg>& results = kernel.loops[kernel[reg].immediate].results;
      waiting_.insert(results.begin(), results.end());
    }
  }

  Block run() {
    const auto await = std::ranges::find(block_, Opcode::await, [&](Reg reg) { return kernel_[reg].opcode; });
    if (await != block_.end()) {
      move_loads([&](NodeId input) { return std::ranges::count(unit_.weights, input) > 0; });
      for (const Reg reg : std::span(block_.begin(), await + 1)) append(reg);
    }
    move_loads([](NodeId) { return true; });
    for (const Reg reg : block_) append(reg);
    return std::move(order_);
  }

 private:
  void append(Reg reg) {
    if (waiting_.erase(reg) > 0) order_.push_back(reg);
  }

  /// Appends the loads from inputs that `is_ready`, and the arithmetic that they need.
  void move_loads(const std::function<bool(NodeId)>& is_ready) {
    std::set<Reg> movable;
    std::set<Reg> needed;
    for (const Reg reg : block_) {
      const Instruction& instruction = kernel_[reg];
      const auto is_at_hand = [&](Reg operand) { return !waiting_.contains(operand) || movable.contains(operand); };
      if (!waiting_.contains(reg) || !std::ranges::all_of(instruction.operands, is_at_hand)) continue;
      if (instruction.opcode < Opcode::exchange) movable.insert(reg);
      if (instruction.opcode != Opcode::load && instruction.opcode != Opcode::gather) continue;
      const Instruction& base = base_of(kernel_, instruction.operands[0]);
      const std::vector<Input>& inputs = unit_.graph.inputs();
      const int bytes = std::max(instruction.type.lanes * size_of(instruction.type.element), 4);
      if (base.opcode != Opcode::buffer || base.immediate >= std::ssize(inputs) ||
          !is_ready(inputs[base.immediate].node) || bytes > bytes_)
        continue;
      bytes_ -= bytes;
      movable.insert(reg);
      needed.insert(reg);
    }
    for (auto reg = block_.rbegin(); reg != block_.rend(); ++reg) {
      if (needed.contains(*reg)) needed.insert(kernel_[*reg].operands.begin(), kernel_[*reg].operands.end());
    }
    for (const Reg reg : block_) {
      if (needed.contains(reg)) append(reg);
    }
  }

  const Kernel& kernel_;
  const Unit& unit_;
  const Block& block_;
  std::set<Reg> waiting_;  ///< What the block defines that has no place yet.
  int bytes_;              ///< That more loads may take.
  Block order_;
};

}  // namespace

void drop_unused(Kernel& kernel) {
  std::vector<bool> is_used(kernel.instructions.size());
  for (const Loop& loop : kernel.loops) {
    for (const Reg reg : loop.next) is_used[reg.index] = true;
  }
  for (size_t index = is_used.size(); index-- > 0;) {
    const Instruction& instruction = kernel.instructions[index];
    const bool is_idle = instruction.opcode <= Opcode::load || instruction.opcode == Opcode::gather;
    // Asking for the task also ends the workgroups that have none.
    if (!is_idle || instruction.opcode == Opcode::task) is_used[index] = true;
    for (const Reg operand : instruction.operands) {
      if (is_used[index] && operand.valid()) is_used[operand.index] = true;
    }
  }
  const auto is_unused = [&](Reg reg) { return !is_used[reg.index]; };
  std::erase_if(kernel.body, is_unused);
  for (Loop& loop : kernel.loops) std::erase_if(loop.body, is_unused);
}

void start_loads_early(Kernel& kernel, const Unit& unit) {
  kernel.body = Mover(kernel, unit, kernel.body).run();
  for (Loop& loop : kernel.loops) loop.body = Mover(kernel, unit, loop.body).run();
}

const Instruction& base_of(const Kernel& kernel, Reg address) {
  while (kernel[address].opcode == Opcode::advance) address = kernel[address].operands[0];
  return kernel[address];
}

}  // namespace tenon::gpu
