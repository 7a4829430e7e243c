// The kernel IR: counted loops over scalars and short vectors, in single assignment.
#pragma once

#include <string>
#include <vector>

#include "ir/function.h"
#include "plan/schedule.h"
#include "support/id.h"

namespace tenon::kernel {

/// The result of an instruction.
using Reg = Id<struct Instruction>;

/// One element, a vector of them, or the address of one.
struct RegType {
  DType element = DType::i64;
  int lanes = 1;
  bool pointer = false;

  bool operator==(const RegType&) const = default;
};

/// Each comment names the operands. A mask is a vector of bool and a guard a single bool; either may be absent.
enum class Opcode : uint8_t {
  constant,      ///< The bits `immediate` in every lane.
  parameter,     ///< The size at position `immediate`.
  task,          ///< (count, on a GPU): the number of the task, which there is a workgroup.
  thread,        ///< The number of the thread in its workgroup.
  shared,        ///< The address of the memory that a workgroup shares, where no element takes less than four bytes.
  buffer,        ///< The address of the buffer at position `immediate`.
  scratch,       ///< (bytes): an address in the thread's scratch memory.
  advance,       ///< (address, elements).
  apply,         ///< (x...): a basic `function`. An integer's divisor is not zero.
  splat,         ///< (x) in every lane.
  lane_numbers,  ///< 0, 1, 2...
  shuffle,       ///< (a, b): the lanes `picks` of the two, one after the other. One pick gives a scalar.
  dot,           ///< (sums, left, right) as the `Dot` in `immediate` says.
  any,           ///< (mask): whether any lane holds.
  estimate,      ///< (x): roughly 2^x for the `function` exp, or 1 / x for divide. Subnormals may count as 0.
  exchange,      ///< (x) of the thread whose number differs in the bit `immediate`, which is within a subgroup.
  mma,           ///< (sums, left, right): a step of `gpu::Tile` by 32 threads, on pairs of the `DType` in `immediate`.
  wgmma,         ///< (sums, left, right): the same for a stage by 128 threads. It ends only the one before it.
  await_sums,    ///< (sums) of the last wgmma, once it has ended.
  load,          ///< (address, mask, guard). Lanes that are not read hold any value.
  store,         ///< (address, x, mask).
  gather,        ///< (address, offsets, mask).
  scatter,       ///< (address, offsets, x, mask).
  prefetch,      ///< (address) into the second-level cache. Any address will do.
  copy,          ///< (to, from, guard): starts to bring 16 bytes, or zeros if the guard fails, into shared memory.
  await_copies,  ///< Ends a group of this thread's copies, and waits for all groups but the last `immediate`.
  barrier,       ///< Waits for the workgroup's threads, and then sees what they wrote.
  await,         ///< Waits for the launch before. Until then a kernel may only read weights.
  fault,         ///< (condition, first, second): reports fault `immediate` if the condition holds. A CPU's task ends.
  loop,          ///< (count, initial values...): `body` count times, if that is positive.
  variable,      ///< A loop's counter, a value that it carries, or one of its results.
};

/// Ways to multiply the narrow numbers inside i32 lanes and add them to sums. `Target::byte_dot` says which there are.
enum class Dot : uint8_t {
  quads,         ///< Four unsigned bytes by four signed ones.
  pairs,         ///< The same by twos, into the 16-bit halves of the sums, which must not overflow.
  signed_pairs,  ///< Likewise, where both are signed and no right one is -128.
  halves,        ///< Two signed 16-bit numbers by two.
  even_bytes,    ///< The first and third unsigned byte by those signed ones, wherever there are pairs.
  odd_bytes,     ///< The second and fourth.
  signed_quads,  ///< Four signed bytes by four.
  bf16_pairs,    ///< Two bf16 by two, where the sums hold the bits of f32.
};

/// Instructions in order.
using Block = std::vector<Reg>;

/// The parts of a loop beside its operands.
struct Loop {
  Reg counter;
  std::vector<Reg> carried;  ///< As the body sees them.
  Block body;
  std::vector<Reg> next;     ///< As the body leaves them.
  std::vector<Reg> results;  ///< As they are after the loop.
};

struct Instruction {
  Opcode opcode = Opcode::constant;
  RegType type;
  std::vector<Reg> operands;
  Function function = Function::add;
  int64_t immediate = 0;  ///< For a loop, its position in `Kernel::loops`.
  std::vector<int> picks;
};

/// The code for one task, or on a GPU for each of its threads.
struct Kernel {
  std::vector<Instruction> instructions;
  std::vector<Loop> loops;
  Block body;
  KernelNeeds needs;
  int threads = 0;  ///< In a workgroup, if it is for a GPU.
  int64_t shared_bytes = 0;

  const Instruction& operator[](Reg reg) const { return instructions[reg.index]; }
};

/// The kernel as text.
std::string print(const Kernel& kernel);

}  // namespace tenon::kernel
