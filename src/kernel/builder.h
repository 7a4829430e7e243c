// Writing a kernel. Positions are `Size`s, so that generators compute with them as with numbers.
#pragma once

#include <functional>
#include <unordered_map>
#include <vector>

#include "kernel/kernel.h"
#include "plan/unit.h"

namespace tenon::kernel {

using Regs = std::vector<Reg>;

/// What keeps a load from reading: a vector of bool, a single bool, both or neither.
struct Enable {
  Reg mask;
  Reg guard;
};

/// Appends instructions. One without effects is made only once, and goes into the outermost loop that has its
/// operands, so the code needs no optimiser after it. That includes a load from a buffer that the kernel only reads.
class Builder {
 public:
  explicit Builder(const Unit& unit);

  /// Divides the kernel into `count` tasks, and gives the number of the one at hand.
  Size tasks(const Size& count);
  /// The address of the unit's input, or after those its output, at `position`.
  Reg buffer(size_t position);
  /// The address of the unit's only output.
  Reg result() { return buffer(unit_.graph.inputs().size()); }
  /// The address of `count` new elements in scratch memory.
  Reg scratch(DType element, const Size& count);
  /// The finished kernel.
  Kernel finish();

  /// Emits `body` in a loop over the numbers below `count`.
  void for_each(const Size& count, const std::function<void(const Size&)>& body);
  /// The same, carrying values from each turn to the next, and giving the last.
  Regs fold(const Size& count, const Regs& initial, const std::function<Regs(const Size&, const Regs&)>& body);

  /// `size` as an i64. It is a vector if any index in it is.
  Reg value(const Size& size);
  /// A new index below `extent` that has the i64 value `reg`.
  Size index(Reg reg, const Size& extent);
  /// The address `offset` elements after `address`.
  Reg advance(Reg address, const Size& offset);

  /// The same address as that of an element of another type.
  Reg reinterpret(Reg address, DType element);

  const Instruction& operator[](Reg reg) const { return kernel_[reg]; }
  const RegType& type(Reg reg) const { return kernel_[reg].type; }
  /// Whether the code goes on after a fault, as a workgroup's threads must to meet at their barriers.
  bool survives_faults() const { return kernel_.threads > 0; }
  Reg constant(Scalar value, int lanes = 1);
  Reg constant(DType element, double value, int lanes = 1) { return constant(Scalar::of(element, value), lanes); }
  /// Any function but a conversion. Scalars among vectors are repeated, and a formula is written out.
  Reg apply(Function function, Regs operands);
  /// `x` as `element`, by `cast` or `bitcast`.
  Reg convert(Function function, Reg x, DType element);
  /// A graph of scalar fills and maps, applied to `arguments`, with another way to `divide` if one is given.
  Reg apply(const Graph& formula, const Regs& arguments, const std::function<Reg(Reg, Reg)>& divide = {});
  /// Of i32 operands, with the lanes of `left`.
  Reg dot(Dot kind, Reg sums, Reg left, Reg right);
  /// The conjunction of two conditions, either of which may be absent.
  Reg both(Reg first, Reg second);

  /// `x` in every one of `lanes`, if it is not a vector already.
  Reg splat(Reg x, int lanes);
  Reg lane_numbers(DType element, int lanes);
  Reg shuffle(Reg first, Reg second, std::vector<int> picks);
  /// Whether any lane of `condition`, which may be a scalar or absent, holds.
  Reg any(Reg condition);

  Reg load(Reg address, int lanes, Enable enable = {});
  void store(Reg address, Reg x, Reg mask = {});
  Reg gather(Reg address, Reg offsets, Reg mask);
  void scatter(Reg address, Reg offsets, Reg x, Reg mask);
  void prefetch(Reg address);
  /// Ends the task, blaming `node` and showing two i64 values, if the scalar `condition` holds.
  void fault_if(Reg condition, NodeId node, Reg first, Reg second);

 protected:
  Reg pure(Instruction instruction);
  Reg effect(Instruction instruction);
  Kernel& kernel() { return kernel_; }
  /// Lets the functions of f32 that have formulas lose a few bits, which makes some of them far shorter on a GPU.
  void allow_estimates() { allows_estimates_ = true; }
  bool is_in_loop() const { return scopes_.size() > 1; }

 private:
  /// An open loop, or the kernel itself.
  struct Scope {
    Block body;
    std::unordered_map<uint64_t, Reg> known;  ///< Instructions and atoms that lie in this scope, by hash.
  };

  Reg define(Instruction instruction, size_t level);

  Reg apply_roughly(Function function, const Regs& operands);
  Reg read(Instruction instruction);
  Reg variable(const RegType& type) { return define({Opcode::variable, type}, scopes_.size() - 1); }
  std::optional<Reg> find(uint64_t hash) const;
  void remember(uint64_t hash, Reg reg) { scopes_[levels_[reg.index]].known[hash] = reg; }

  Reg value(const Atom& atom);
  Reg quotient(const Atom& atom);
  /// The values of the terms of `size`, the least changing first.
  Regs term_values(const Size& size);

  const Unit& unit_;
  Kernel kernel_;
  std::vector<size_t> levels_;  ///< The scope of each instruction.
  std::vector<Scope> scopes_{1};
  int indices_ = 0;
  bool allows_estimates_ = false;
};

}  // namespace tenon::kernel
