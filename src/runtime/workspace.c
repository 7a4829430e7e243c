#include "runtime/workspace.h"

#include <stdlib.h>
#include <string.h>

static Pages allocate_block(int64_t bytes) {
  // Small blocks come from the heap. Pages of their own would all start in the same set of the cache.
  const int64_t whole_lines = bytes < kLeastHugeBlock ? bytes / 64 * 64 + 64 : bytes;
  return whole_lines < kLeastHugeBlock ? (Pages){aligned_alloc(64, whole_lines), whole_lines}
                                       : tenon_map_pages(whole_lines);
}

static void free_block(Device* device, Pages block) {
  if (device != NULL) {
    if (block.data != NULL) device->release(device, block.data);
  } else if (block.bytes < kLeastHugeBlock) {
    free(block.data);
  } else {
    tenon_unmap_pages(block);
  }
}

static bool enlarge_on_device(Device* device, Pages* block, int64_t bytes, int64_t kept, Message* message) {
  const Pages larger = {device->allocate(device, bytes, message), bytes};
  if (larger.data == NULL) return false;
  const bool copied = kept == 0 || device->copy(device, larger.data, block->data, kept, kWithinDevice, message);
  free_block(device, *block);
  *block = larger;
  return copied;
}

bool tenon_enlarge(Device* device, Pages* block, int64_t bytes, int64_t kept, Message* message) {
  // What has grown once is likely to grow again.
  const int64_t generous = block->bytes + block->bytes / 2;
  if (kept == 0) {
    free_block(device, *block);
    *block = (Pages){0};
  }
  if (device != NULL)
    return (generous > bytes && enlarge_on_device(device, block, generous, kept, message)) ||
           enlarge_on_device(device, block, bytes, kept, message);
  const Pages larger = allocate_block(bytes > generous ? bytes : generous);
  if (larger.data == NULL) return tenon_report_memory(message, bytes);
  if (block->data != NULL) memcpy(larger.data, block->data, kept);
  free_block(NULL, *block);
  *block = larger;
  return true;
}

/// The cells, and the staged inputs and outputs after them.
static size_t owned_blocks(const PlanHeader* plan) {
  return (size_t)plan->cells + plan->inputs.count + plan->outputs.count;
}

Workspace* tenon_create_workspace(const PlanHeader* plan) {
  size_t words = (size_t)plan->sizes.count + plan->most_sizes + plan->buffers.count + plan->most_buffers;
  for (uint32_t number = 0; number < plan->instructions.count; ++number) {
    const Instruction* instruction = TENON_RECORDS(Instruction, plan, plan->instructions) + number;
    words += kFixedWords + instruction->buffers.count + instruction->sizes.count;
  }
  Workspace* workspace = calloc(1, sizeof(Workspace) + (owned_blocks(plan) + plan->outputs.count) * sizeof(Pages) +
                                       plan->instructions.count * sizeof(DeviceLaunch) + words * sizeof(int64_t));
  if (workspace == NULL) return NULL;
  workspace->cells = (Pages*)(workspace + 1);
  workspace->staged_inputs = workspace->cells + plan->cells;
  workspace->staged_outputs = workspace->staged_inputs + plan->inputs.count;
  workspace->host_outputs = workspace->staged_outputs + plan->outputs.count;
  workspace->sizes = (int64_t*)(workspace->host_outputs + plan->outputs.count);
  workspace->given_sizes = workspace->sizes + plan->sizes.count;
  workspace->addresses = (void**)(workspace->given_sizes + plan->most_sizes);
  workspace->given_buffers = workspace->addresses + plan->buffers.count;
  workspace->batch.launches = (DeviceLaunch*)(workspace->given_buffers + plan->most_buffers);
  workspace->batch.words = (int64_t*)(workspace->batch.launches + plan->instructions.count);
  return workspace;
}

void tenon_destroy_workspace(const PlanHeader* plan, Device* device, Workspace* workspace) {
  if (workspace == NULL) return;
  free_block(device, workspace->arena);
  free_block(device, workspace->scratch);
  free_block(device, workspace->fault_record);
  for (size_t block = 0; block < owned_blocks(plan); ++block) free_block(device, workspace->cells[block]);
  free(workspace);
}
