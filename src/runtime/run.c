#include "runtime/run.h"

#include <stdatomic.h>
#include <string.h>

#include "runtime/offload.h"

/// One kernel and its arguments, and the first fault that any of its tasks meets.
typedef struct {
  KernelFunction kernel;
  void* const* buffers;
  const int64_t* sizes;
  char* scratch;
  int64_t scratch_bytes;
  _Atomic int32_t fault;
  int64_t values[2];
} Launch;

static void run_task(void* context, int64_t task, int thread) {
  Launch* launch = context;
  int64_t values[2];
  const int32_t fault =
      launch->kernel(launch->buffers, launch->sizes, task, launch->scratch + thread * launch->scratch_bytes, values);
  int32_t none = 0;
  if (fault != 0 && atomic_compare_exchange_strong(&launch->fault, &none, fault))
    memcpy(launch->values, values, sizeof values);
}

static Substitute code_of(const Run* run, const Instruction* instruction) {
  const Substitutes* substitutes = run->host->substitutes;
  if (substitutes != NULL && substitutes->by_step[instruction->step].kernel != NULL)
    return substitutes->by_step[instruction->step];
  return (Substitute){run->program.kernels[instruction->code], run->workspace->sizes[instruction->tasks]};
}

static bool launch_kernel(Run* run, const Instruction* instruction) {
  const PlanHeader* plan = run->program.plan;
  const Substitute code = code_of(run, instruction);
  Launch launch = {.kernel = code.kernel,
                   .buffers = run->workspace->given_buffers,
                   .sizes = run->workspace->given_sizes,
                   .scratch = run->scratch,
                   .scratch_bytes = run->scratch_bytes};
  const int64_t tasks = code.tasks;
  const bool shared = tasks > 1 && tasks <= INT32_MAX;
  if (shared && run->pool == NULL) run->pool = tenon_enter_crew(run->crew);
  if (shared && run->pool != NULL) {
    tenon_run_job(run->pool, (Job){run_task, &launch, tasks});
  } else {
    for (int64_t task = 0; task < tasks && launch.fault == 0; ++task) run_task(&launch, task, 0);
  }
  if (launch.fault == 0) return true;
  const Table text = TENON_RECORDS(Table, plan, instruction->faults)[launch.fault - 1];
  return tenon_report_marked(run->message, plan, text, launch.values[0], launch.values[1], NULL);
}

static bool ask_host(Run* run, const Instruction* instruction) {
  const Workspace* workspace = run->workspace;
  return tenon_check_faults(run) && (run->host->run_step(run->host->context, instruction->step,
                                                         workspace->given_buffers, workspace->given_sizes) ||
                                     tenon_report(run->message, kHostFailed, "a step of the host failed"));
}

static bool do_step(Run* run, const Instruction* instruction) {
  const Host* host = run->host;
  Device* device = run->program.device;
  if (host->observe != NULL) host->observe(host->context, instruction->step);
  bool succeeded = instruction->opcode == kAskHost ? ask_host(run, instruction)
                   : device != NULL                ? tenon_add_launch(run, instruction)
                                                   : launch_kernel(run, instruction);
  if (succeeded && device != NULL && (host->observe != NULL || host->inspect != NULL))
    succeeded = tenon_submit(run) && device->wait(device, run->message);
  if (host->observe != NULL) host->observe(host->context, -1);
  if (succeeded && host->inspect != NULL)
    host->inspect(host->context, instruction->step, run->workspace->given_buffers, run->workspace->given_sizes);
  return succeeded;
}

static void* relocated(const Run* run, const void* address, int64_t bytes) {
  return run->host->relocate != NULL ? run->host->relocate(run->host->context, address, bytes) : (void*)address;
}

/// Makes `block` hold `before` bytes and then each thread's scratch memory.
static bool reserve_scratch(Run* run, Pages* block, int64_t before, int64_t each) {
  int64_t all = 0;
  int64_t bytes = 0;
  if (__builtin_mul_overflow(each, run->circumstances.threads, &all) || __builtin_add_overflow(all, before, &bytes))
    return tenon_report_memory(run->message, INT64_MAX);
  if (!tenon_grow(run, block, bytes, 0)) return false;
  run->scratch = relocated(run, block->data + before, all);
  // A host that moves buffers is testing, and a kernel that reads what it has not written should then meet NaN.
  if (run->host->relocate != NULL && all > 0) memset(run->scratch, 0xff, all);
  run->scratch_bytes = each;
  return true;
}

static bool enter_frame(Run* run, int32_t number) {
  const PlanHeader* plan = run->program.plan;
  const Frame* frame = TENON_RECORDS(Frame, plan, plan->frames) + number;
  Workspace* workspace = run->workspace;
  if (!tenon_compute_frame(plan, frame, &run->circumstances, workspace->sizes, run->message)) return false;
  int64_t scratch = workspace->sizes[frame->scratch_bytes];
  const Substitutes* substitutes = run->host->substitutes;
  if (substitutes != NULL && substitutes->scratch_bytes > scratch) scratch = substitutes->scratch_bytes;
  if (number == 0) return reserve_scratch(run, &workspace->arena, workspace->sizes[plan->arena_bytes], scratch);
  return scratch <= run->scratch_bytes || reserve_scratch(run, &workspace->scratch, 0, scratch);
}

static const Buffer* buffer_at(const Run* run, int32_t number) {
  return TENON_RECORDS(Buffer, run->program.plan, run->program.plan->buffers) + number;
}

static void find_fixed_buffers(Run* run) {
  Workspace* workspace = run->workspace;
  for (int32_t number = 0; number < (int64_t)run->program.plan->buffers.count; ++number) {
    const Buffer* buffer = buffer_at(run, number);
    if (buffer->space > kInArena) continue;
    if (buffer->space == kInState) {
      workspace->addresses[number] = run->host->state + workspace->sizes[buffer->offset];
      continue;
    }
    const char* base = buffer->space == kInWeights ? run->program.weights : workspace->arena.data;
    const void* address = buffer->space == kInInput ? run->circumstances.inputs[buffer->index].data
                                                    : base + workspace->sizes[buffer->offset];
    workspace->addresses[number] = relocated(run, address, workspace->sizes[buffer->bytes]);
  }
}

static bool place_in_block(Run* run, int32_t number, Pages* block, int64_t bytes) {
  if (!tenon_grow(run, block, bytes, 0)) return false;
  run->workspace->addresses[number] = relocated(run, block->data, bytes);
  return true;
}

static bool place_buffer(Run* run, int32_t number, int64_t bytes) {
  const Buffer* buffer = buffer_at(run, number);
  Workspace* workspace = run->workspace;
  if (buffer->space != kInOutput) return place_in_block(run, number, workspace->cells + buffer->index, bytes);
  workspace->addresses[number] = run->host->allocate_output(run->host->context, buffer->index, bytes);
  if (workspace->addresses[number] == NULL) return tenon_report_memory(run->message, bytes);
  if (run->program.device == NULL || run->host->keeps_outputs_on_device) return true;
  workspace->host_outputs[buffer->index] = (Pages){workspace->addresses[number], bytes};
  return place_in_block(run, number, workspace->staged_outputs + buffer->index, bytes);
}

static bool copy_buffer(Run* run, int32_t number, const void* data, int64_t bytes) {
  const bool is_ready =
      buffer_at(run, number)->space == kInState ? tenon_check_faults(run) : place_buffer(run, number, bytes);
  return is_ready && tenon_move_bytes(run, run->workspace->addresses[number], data, bytes, kWithinDevice);
}

static bool append_to_buffer(Run* run, int32_t number, int64_t offset, const void* data, int64_t bytes) {
  Pages* cell = run->workspace->cells + buffer_at(run, number)->index;
  if (!tenon_grow(run, cell, offset + bytes, offset)) return false;
  run->workspace->addresses[number] = cell->data;
  return tenon_move_bytes(run, cell->data + offset, data, bytes, kWithinDevice);
}

/// Gives the host values that decide how the run goes on.
static bool read_values(Run* run, void* to, const void* from, int64_t bytes) {
  return tenon_check_faults(run) && tenon_move_bytes(run, to, from, bytes, kToHost);
}

static void swap_cells(Run* run, int32_t first, int32_t second) {
  Pages* one = run->workspace->cells + buffer_at(run, first)->index;
  Pages* other = run->workspace->cells + buffer_at(run, second)->index;
  const Pages held = *one;
  *one = *other;
  *other = held;
}

static const int64_t* collect_sizes(Run* run, Table table) {
  const Slot* slots = TENON_RECORDS(Slot, run->program.plan, table);
  for (uint32_t position = 0; position < table.count; ++position)
    run->workspace->given_sizes[position] = run->workspace->sizes[slots[position]];
  return run->workspace->given_sizes;
}

/// Carries out an instruction. A jump changes `next`.
static bool do_instruction(Run* run, const Instruction* instruction, int32_t* next) {
  Workspace* workspace = run->workspace;
  const int32_t* buffers = TENON_RECORDS(int32_t, run->program.plan, instruction->buffers);
  const Slot* slots = TENON_RECORDS(Slot, run->program.plan, instruction->sizes);
  const int64_t* sizes = collect_sizes(run, instruction->sizes);
  void** addresses = workspace->given_buffers;
  for (uint32_t position = 0; position < instruction->buffers.count; ++position)
    addresses[position] = workspace->addresses[buffers[position]];

  switch (instruction->opcode) {
    case kEnterFrame: return enter_frame(run, instruction->code);
    case kPlace: return place_buffer(run, buffers[0], sizes[0]);
    case kCopy: return copy_buffer(run, buffers[0], addresses[1], sizes[0]);
    case kAppend: return append_to_buffer(run, buffers[0], sizes[0], addresses[1], sizes[1]);
    case kRotate: swap_cells(run, buffers[0], buffers[1]); __attribute__((fallthrough));
    case kAlias: workspace->addresses[buffers[0]] = addresses[1]; return true;
    case kReadSizes:
      if (!read_values(run, workspace->given_sizes, addresses[0], instruction->sizes.count * sizeof(int64_t)))
        return false;
      for (uint32_t position = 0; position < instruction->sizes.count; ++position)
        workspace->sizes[slots[position]] = sizes[position];
      return true;
    case kAssignSizes:
      for (uint32_t position = 0, count = instruction->sizes.count / 2; position < count; ++position)
        workspace->sizes[slots[count + position]] = sizes[position];
      return true;
    case kJump:
      *next = instruction->code;
      if (!tenon_submit(run)) return false;
      return run->host->is_stopped == NULL || !run->host->is_stopped(run->host->context) ||
             tenon_report(run->message, kStopped, "the run was stopped");
    case kJumpUnless: {
      uint8_t holds = 0;
      if (!read_values(run, &holds, addresses[0], sizeof holds)) return false;
      *next = holds != 0 ? *next : instruction->code;
      return true;
    }
    case kJumpUnlessBelow: *next = sizes[0] < sizes[1] ? *next : instruction->code; return true;
    default: return do_step(run, instruction);
  }
}

bool tenon_follow_plan(Run* run) {
  const PlanHeader* plan = run->program.plan;
  if (!tenon_check_ranks(plan, run->circumstances.inputs, run->message) || !enter_frame(run, 0)) return false;
  find_fixed_buffers(run);
  bool succeeded = run->program.device == NULL || tenon_begin_offload(run);
  for (int32_t next = 0; succeeded && next < (int64_t)plan->instructions.count;) {
    const Instruction* instruction = TENON_RECORDS(Instruction, plan, plan->instructions) + next++;
    succeeded = do_instruction(run, instruction, &next);
  }
  if (run->pool != NULL) tenon_leave_pool(run->pool);
  if (run->program.device != NULL) succeeded = tenon_end_offload(run, succeeded);
  for (int32_t output = 0; succeeded && output < (int64_t)plan->outputs.count; ++output) {
    const Table shape = TENON_RECORDS(Port, plan, plan->outputs)[output].shape;
    run->host->shape_output(run->host->context, output, collect_sizes(run, shape));
  }
  return succeeded;
}
