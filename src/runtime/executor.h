// Executing a plan. This folder is C11 with `_GNU_SOURCE`, and needs only the C library.
#pragma once

#include "runtime/crew.h"
#include "runtime/device.h"

TENON_RUNTIME_BEGIN

/// A compiled model, which outlives its executor.
typedef struct {
  const PlanHeader* plan;
  const KernelFunction* kernels;
  const char* weights;
  /// Optional. It holds the weights, the state and every buffer, and its kernels stand in for the others.
  Device* device;
  DeviceKernel* const* device_kernels;
} Program;

/// Other code for one launch, which computes the same from the same arguments and has the same faults.
typedef struct {
  KernelFunction kernel;  ///< Null keeps the plan's.
  int64_t tasks;
} Substitute;

typedef struct {
  const Substitute* by_step;
  int64_t scratch_bytes;  ///< The most that any needs, in whole cache lines.
} Substitutes;

/// What a run asks of its caller. Every function gets `context` first.
typedef struct {
  void* context;
  /// Gives memory for an output, or null if there is none. It is called once for each, in mid-run.
  void* (*allocate_output)(void* context, int32_t output, int64_t bytes);
  /// Is told each output's shape when the run has succeeded.
  void (*shape_output)(void* context, int32_t output, const int64_t* shape);
  /// Carries out a step that has no kernel, if it can. Needed only by plans that have one.
  bool (*run_step)(void* context, int32_t step, void* const* buffers, const int64_t* sizes);
  /// Optional. Is asked at each turn of a loop whether to give up.
  bool (*is_stopped)(void* context);
  /// Optional. Is told when each step starts, and with -1 when it has ended.
  void (*observe)(void* context, int32_t step);
  /// Optional. Gives other memory, with the same content, for a buffer that is not an output.
  void* (*relocate)(void* context, const void* buffer, int64_t bytes);
  /// Optional. Is shown the buffers and the sizes of each step that has succeeded.
  void (*inspect)(void* context, int32_t step, void* const* buffers, const int64_t* sizes);
  /// Optional. Code that was made for the sizes of this run.
  const Substitutes* substitutes;
  /// The tensors that last between runs, where the plan has any. One run at a time may use them.
  char* state;
  /// Whether `allocate_output` gives memory of the program's device.
  bool keeps_outputs_on_device;
} Host;

/// The working memory of one program.
typedef struct Executor Executor;

/// An executor whose runs take their threads from `crew`, which outlives it. Null if there is no memory.
TENON_RUNTIME Executor* tenon_create_executor(Program program, Crew* crew);
TENON_RUNTIME void tenon_destroy_executor(Executor* executor);

/// Runs the plan on one argument for each of its inputs, or says in `message` why not. Several threads may call at
/// once.
TENON_RUNTIME bool tenon_execute(Executor* executor, const Argument* inputs, const Host* host, Message* message);

TENON_RUNTIME_END
