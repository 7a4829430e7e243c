// The text form of a kernel.
#include <fmt/core.h>

#include <iterator>

#include "kernel/kernel.h"
#include "support/text.h"

namespace tenon::kernel {
namespace {

constexpr std::string_view kOpcodeNames[] = {
    "constant", "parameter",    "task",         "thread",  "shared", "buffer", "scratch",  "advance",
    "apply",    "splat",        "lane_numbers", "shuffle", "dot",    "any",    "estimate", "exchange",
    "mma",      "wgmma",        "await_sums",   "load",    "store",  "gather", "scatter",  "prefetch",
    "copy",     "await_copies", "barrier",      "await",   "fault",  "loop",   "variable"};
static_assert(std::size(kOpcodeNames) == static_cast<int>(Opcode::variable) + 1);

class Printer {
 public:
  explicit Printer(const Kernel& kernel) : kernel_(kernel) {}

  std::string block(const Block& body, const std::string& indent) const {
    std::string text;
    for (const Reg reg : body) {
      const Instruction& instruction = kernel_[reg];
      if (instruction.opcode == Opcode::constant) continue;
      text += indent + (instruction.opcode == Opcode::loop ? loop(instruction, indent) : line(reg)) + "\n";
    }
    return text;
  }

 private:
  std::string name(Reg reg) const {
    if (!reg.valid()) return "_";
    const Instruction& instruction = kernel_[reg];
    if (instruction.opcode != Opcode::constant) return fmt::format("%{}", reg.index);
    return to_string(Scalar{instruction.type.element, static_cast<uint64_t>(instruction.immediate)});
  }

  std::string names(std::span<const Reg> regs) const {
    return join(regs, ", ", [&](Reg reg) { return name(reg); });
  }

  std::string line(Reg reg) const {
    const auto& [opcode, type, operands, function, immediate, picks] = kernel_[reg];
    std::span<const Reg> given = operands;
    while (!given.empty() && !given.back().valid()) given = given.first(given.size() - 1);
    std::string text =
        fmt::format("{}({})", opcode == Opcode::apply ? traits(function).name : kOpcodeNames[static_cast<int>(opcode)],
                    names(given));
    if (opcode == Opcode::parameter || opcode == Opcode::buffer || opcode == Opcode::fault || opcode == Opcode::dot ||
        opcode == Opcode::exchange || opcode == Opcode::await_copies)
      text += fmt::format(" #{}", immediate);
    if (opcode == Opcode::estimate) text += fmt::format(" #{}", traits(function).name);
    if (!picks.empty()) text += " [" + join(picks, ", ", [](int pick) { return std::to_string(pick); }) + "]";
    if (opcode == Opcode::store || opcode >= Opcode::scatter) return text;
    const std::string lanes = type.lanes > 1 ? fmt::format("x{}", type.lanes) : "";
    return fmt::format("{}: {}{}{} = {}", name(reg), name_of(type.element), lanes, type.pointer ? "*" : "", text);
  }

  std::string loop(const Instruction& instruction, const std::string& indent) const {
    const Loop& parts = kernel_.loops[instruction.immediate];
    std::string text = fmt::format("for {} < {}", name(parts.counter), name(instruction.operands[0]));
    if (parts.carried.empty()) return text + " {\n" + block(parts.body, indent + "  ") + indent + "}";
    return fmt::format("{} = {} with {} = {} {{\n{}{}  next {}\n{}}}", names(parts.results), text, names(parts.carried),
                       names(std::span(instruction.operands).subspan(1)), block(parts.body, indent + "  "), indent,
                       names(parts.next), indent);
  }

  const Kernel& kernel_;
};

}  // namespace

std::string print(const Kernel& kernel) {
  const std::string workgroup =
      kernel.threads > 0 ? fmt::format("  threads {}\n  shared {}\n", kernel.threads, kernel.shared_bytes) : "";
  return fmt::format("kernel {{\n  tasks {}\n  scratch {}\n{}{}}}\n", to_string(kernel.needs.tasks),
                     to_string(kernel.needs.scratch_bytes), workgroup, Printer(kernel).block(kernel.body, "  "));
}

}  // namespace tenon::kernel
