#include "runtime/offload.h"

#include <string.h>

bool tenon_submit(Run* run) {
  Batch* batch = &run->workspace->batch;
  if (batch->count == 0) return true;
  const bool succeeded = run->program.device->launch(run->program.device, batch, run->message);
  batch->count = batch->word_count = 0;
  return succeeded;
}

bool tenon_move_bytes(Run* run, void* to, const void* from, int64_t bytes, Direction direction) {
  Device* device = run->program.device;
  if (bytes == 0) return true;
  if (device != NULL) return tenon_submit(run) && device->copy(device, to, from, bytes, direction, run->message);
  memcpy(to, from, bytes);
  return true;
}

bool tenon_grow(Run* run, Pages* block, int64_t bytes, int64_t kept) {
  if (block->data != NULL && bytes <= block->bytes) return true;
  // The batch may hold the block's old address.
  return (block->data == NULL || tenon_submit(run)) &&
         tenon_enlarge(run->program.device, block, bytes, kept, run->message);
}

bool tenon_check_faults(Run* run) {
  Workspace* workspace = run->workspace;
  if (workspace->is_record_clear || run->program.device == NULL) return tenon_submit(run);
  FaultRecord record;
  if (!tenon_move_bytes(run, &record, workspace->fault_record.data, sizeof record, kToHost)) return false;
  workspace->is_record_clear = record.fault == 0;
  if (record.fault == 0) return true;
  const PlanHeader* plan = run->program.plan;
  const Instruction* instruction = TENON_RECORDS(Instruction, plan, plan->instructions) + record.launch;
  const Table text = TENON_RECORDS(Table, plan, instruction->faults)[record.fault - 1];
  return tenon_report_marked(run->message, plan, text, record.values[0], record.values[1], NULL);
}

static bool writes_state(const PlanHeader* plan, const Instruction* instruction) {
  const int32_t result = TENON_RECORDS(int32_t, plan, instruction->buffers)[instruction->buffers.count - 1];
  return TENON_RECORDS(Buffer, plan, plan->buffers)[result].space == kInState;
}

bool tenon_add_launch(Run* run, const Instruction* instruction) {
  const PlanHeader* plan = run->program.plan;
  Workspace* workspace = run->workspace;
  const int64_t blocks = workspace->sizes[instruction->tasks];
  if (blocks <= 0) return true;
  if (blocks > INT32_MAX) return tenon_report(run->message, kBadInput, "the inputs are too large for the device");
  // A device goes on after a fault, but a failed assertion must leave the state as it was.
  if (!run->has_written_state && writes_state(plan, instruction)) {
    run->has_written_state = true;
    if (!workspace->is_record_clear && !tenon_check_faults(run)) return false;
  }
  if (instruction->faults.count > 0) workspace->is_record_clear = false;

  Batch* batch = &workspace->batch;
  int64_t* words = batch->words + batch->word_count;
  words[kFaultWord] = (intptr_t)workspace->fault_record.data;
  words[kLaunchWord] = instruction - TENON_RECORDS(Instruction, plan, plan->instructions);
  words[kScratchWord] = (intptr_t)run->scratch;
  int64_t count = kFixedWords;
  for (uint32_t position = 0; position < instruction->buffers.count; ++position)
    words[count++] = (intptr_t)workspace->given_buffers[position];
  for (uint32_t position = 0; position < instruction->sizes.count; ++position)
    words[count++] = workspace->given_sizes[position];
  batch->launches[batch->count++] =
      (DeviceLaunch){run->program.device_kernels[instruction->code], blocks, batch->word_count, count};
  batch->word_count += count;
  return true;
}

static bool stage_input(Run* run, int32_t number, const Buffer* buffer) {
  Workspace* workspace = run->workspace;
  const Argument* input = run->circumstances.inputs + buffer->index;
  const int64_t bytes = workspace->sizes[buffer->bytes];
  if (input->is_on_device && bytes > 0 && (uintptr_t)input->data % kDeviceAlignment == 0) return true;
  Pages* staged = workspace->staged_inputs + buffer->index;
  if (!tenon_grow(run, staged, bytes, 0)) return false;
  workspace->addresses[number] = staged->data;
  return tenon_move_bytes(run, staged->data, input->data, bytes, input->is_on_device ? kWithinDevice : kToDevice);
}

bool tenon_begin_offload(Run* run) {
  const PlanHeader* plan = run->program.plan;
  Device* device = run->program.device;
  Workspace* workspace = run->workspace;
  if (!workspace->is_record_clear) {
    if (!tenon_grow(run, &workspace->fault_record, sizeof(FaultRecord), 0) ||
        !device->clear(device, workspace->fault_record.data, sizeof(FaultRecord), run->message))
      return false;
    workspace->is_record_clear = true;
  }
  memset(workspace->host_outputs, 0, plan->outputs.count * sizeof(Pages));
  for (int32_t number = 0; number < (int64_t)plan->buffers.count; ++number) {
    const Buffer* buffer = TENON_RECORDS(Buffer, plan, plan->buffers) + number;
    if (buffer->space == kInInput && !stage_input(run, number, buffer)) return false;
  }
  return true;
}

bool tenon_end_offload(Run* run, bool succeeded) {
  Device* device = run->program.device;
  Workspace* workspace = run->workspace;
  succeeded = succeeded && tenon_check_faults(run);
  for (uint32_t output = 0; succeeded && output < run->program.plan->outputs.count; ++output) {
    const Pages wanted = workspace->host_outputs[output];
    succeeded = tenon_move_bytes(run, wanted.data, workspace->staged_outputs[output].data, wanted.bytes, kToHost);
  }
  if (succeeded) return device->wait(device, run->message);
  Message ignored;
  workspace->batch.count = workspace->batch.word_count = 0;
  device->wait(device, &ignored);
  return false;
}
