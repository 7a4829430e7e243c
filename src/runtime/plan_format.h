// The plan as the runtime reads it: one block of immutable bytes without pointers, the same on every target.
#pragma once

#include <cstdint>

namespace tenon::runtime {

constexpr uint32_t kPlanMagic = 0x4e4c5054;  // "TPLN"
constexpr uint32_t kPlanVersion = 1;

/// `count` records of type `T`, `offset` bytes from the start of the plan.
template <typename T>
struct Table {
  uint32_t offset = 0;
  uint32_t count = 0;
};

/// A message, in which the marks below stand for values that are known only at run time.
using Text = Table<char>;
constexpr char kFirstValue = '\1';
constexpr char kSecondValue = '\2';
constexpr char kGivenShape = '\3';

/// The position of a size among the results of the plan's size program.
using Slot = int32_t;

/// One step of the program that computes every size of a run from those of its inputs.
struct SizeStep {
  enum Kind : int64_t { constant, extent, threads, add, multiply, quotient, min, max, broadcast };
  Kind kind = constant;
  int64_t left = 0;   ///< A constant's value, an extent's input, or a slot.
  int64_t right = 0;  ///< An extent's axis, or a slot.
};

/// An input or an output.
struct Port {
  Table<Slot> shape;
  Text wrong_rank;
};

/// A condition on two sizes.
struct Check {
  enum Relation : int32_t { equal, at_most, one_or_equal };
  Relation relation = equal;
  Slot left = 0;
  Slot right = 0;
  int32_t input = 0;  ///< Whose shape `kGivenShape` stands for.
  Text message;
};

/// Memory that steps read or write.
struct Buffer {
  enum Space : int32_t { input, output, weights, arena };
  Space space = arena;
  int32_t port = 0;  ///< Which input or output.
  Slot offset = 0;   ///< In bytes, into the weights or the arena.
  Slot bytes = 0;
};

/// The `kernel` of a step that the host carries out.
constexpr int32_t kHostKernel = -1;

/// One launch of a kernel, whose tasks may run in any order and at once.
struct Step {
  int32_t kernel = 0;
  Slot tasks = 0;
  Table<int32_t> buffers;
  Table<Slot> sizes;
  Table<Text> faults;  ///< For each number from 1 that the kernel may return.
};

/// The start of a plan.
struct PlanHeader {
  uint32_t magic = kPlanMagic;
  uint32_t version = kPlanVersion;
  Table<SizeStep> sizes;
  Table<Port> inputs;
  Table<Port> outputs;
  Table<Check> checks;
  Table<Buffer> buffers;
  Table<Step> steps;
  Slot arena_bytes = 0;
  Slot scratch_bytes = 0;     ///< For each thread.
  uint32_t most_buffers = 0;  ///< That any one step takes.
  uint32_t most_sizes = 0;
};

/// The records of a table, for a range-based loop.
template <typename T>
struct Records {
  const T* first;
  uint32_t count;

  const T* begin() const { return first; }
  const T* end() const { return first + count; }
  const T& operator[](int64_t index) const { return first[index]; }
};

/// The records that `table` names in `plan`.
template <typename T>
Records<T> records(const PlanHeader& plan, Table<T> table) {
  return {reinterpret_cast<const T*>(reinterpret_cast<const char*>(&plan) + table.offset), table.count};
}

/// Generated code for one task. It returns 0, or the number of a fault after putting that fault's two values in
/// `fault`. `scratch` is the thread's own, is aligned to a cache line and is at least `kLeastScratch` bytes long.
using KernelFunction = int32_t (*)(void* const* buffers, const int64_t* sizes, int64_t task, void* scratch,
                                   int64_t* fault);
constexpr int64_t kLeastScratch = 256;

}  // namespace tenon::runtime
