// The plan as the runtime reads it: one block of immutable bytes without pointers, the same on every target.
#pragma once

#include "runtime/linkage.h"

TENON_RUNTIME_BEGIN

enum { kPlanMagic = 0x4e4c5054, kPlanVersion = 1 };  // "TPLN"

/// `count` records, `offset` bytes from the start of the plan.
typedef struct {
  uint32_t offset;
  uint32_t count;
} Table;

/// The first record of a table.
#define TENON_RECORDS(Type, plan, table) ((const Type*)((const char*)(plan) + (table).offset))

/// In a message, which is a table of characters, these stand for values that are known only at run time.
enum { kFirstValue = 1, kSecondValue = 2, kGivenShape = 3 };

/// The position of a size among the results of the plan's size program.
typedef int32_t Slot;

typedef enum {
  kSizeConstant,  ///< `left`.
  kSizeExtent,    ///< Axis `right` of input `left`.
  kSizeThreads,
  kSizeRun,    ///< How many runs came before this one.
  kSizeGiven,  ///< Instructions set it.
  kSizeAdd,    ///< From here on, of the slots `left` and `right`.
  kSizeMultiply,
  kSizeQuotient,
  kSizeMin,
  kSizeMax,
  kSizeBroadcast,
} SizeKind;

/// One step of the program that computes every size of a run.
typedef struct {
  int64_t kind;
  int64_t left;
  int64_t right;
} SizeStep;

/// An input or an output.
typedef struct {
  Table shape;       ///< Of slots.
  Table wrong_rank;  ///< A message.
} Port;

typedef enum { kEqual, kAtMost, kOneOrEqual } CheckKind;

/// A condition on two sizes.
typedef struct {
  int32_t kind;
  Slot left;
  Slot right;
  int32_t input;  ///< Whose shape `kGivenShape` stands for.
  Table message;
} Check;

/// A stretch of the size program that can be computed at once, and the checks that it allows.
typedef struct {
  Slot first;
  Slot end;
  Table checks;
  Slot scratch_bytes;  ///< What each thread needs until the next frame.
} Frame;

typedef enum {
  kInInput,
  kInWeights,
  kInState,   ///< One block that the host keeps between runs.
  kInArena,   ///< One block for all the values whose sizes are known when a run starts.
  kInOutput,  ///< This and the next have no address until they are placed.
  kInCell,    ///< A block that grows when a value needs it to.
} Space;

/// Memory that instructions read or write.
typedef struct {
  int32_t space;
  int32_t index;  ///< Which input, output or cell.
  Slot offset;    ///< In bytes, into the weights, the state or the arena.
  Slot bytes;     ///< Of one that is not placed.
} Buffer;

/// Each comment names the instruction's buffers, then after a semicolon its sizes.
typedef enum {
  kLaunch,           ///< (any; any): `tasks` tasks of kernel `code`, in any order and at once.
  kAskHost,          ///< (any; any): the host carries out the step.
  kEnterFrame,       ///< Computes frame `code`.
  kPlace,            ///< (x; bytes) gives x memory.
  kCopy,             ///< (to, from; bytes) places the one, unless it is state, and fills it from the other.
  kAppend,           ///< (to, from; offset, bytes) copies into a cell, which keeps what it held before the offset.
  kAlias,            ///< (to, from) gives the one the other's address.
  kRotate,           ///< (to, from) does the same, and swaps their cells.
  kReadSizes,        ///< (x; slots...) sets the slots from the i64 elements.
  kAssignSizes,      ///< (; from..., to...) sets all the slots at once.
  kJump,             ///< Goes to instruction `code`.
  kJumpUnless,       ///< (x) does so unless the bool holds.
  kJumpUnlessBelow,  ///< (; a, b) does so unless a < b.
} Opcode;

typedef struct {
  int32_t opcode;
  int32_t code;
  int32_t step;  ///< The number by which the host knows a launch, or a step of its own.
  Slot tasks;
  Table buffers;  ///< Of their numbers.
  Table sizes;    ///< Of slots.
  Table faults;   ///< Of messages, for each number from 1 that the kernel may return.
} Instruction;

/// The start of a plan. A run computes frame 0, lays out the arena, and follows the instructions.
typedef struct {
  uint32_t magic;
  uint32_t version;
  Table sizes;
  Table frames;
  Table inputs;
  Table outputs;
  Table buffers;
  Table instructions;
  Slot arena_bytes;
  uint32_t cells;
  uint32_t most_buffers;  ///< That any one instruction takes.
  uint32_t most_sizes;
} PlanHeader;

/// Generated code for one task. It returns 0, or the number of a fault after putting that fault's two values in
/// `fault`. `scratch` is the thread's own, is aligned to a cache line and is at least `kLeastScratch` bytes long.
typedef int32_t (*KernelFunction)(void* const* buffers, const int64_t* sizes, int64_t task, void* scratch,
                                  int64_t* fault);
enum { kLeastScratch = 256 };

TENON_RUNTIME_END
