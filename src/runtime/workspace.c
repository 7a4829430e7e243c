#include "runtime/workspace.h"

#include <stdlib.h>
#include <string.h>

static Pages allocate_block(int64_t bytes) {
  // Small blocks come from the heap. Pages of their own would all start in the same set of the cache.
  const int64_t whole_lines = bytes < kLeastHugeBlock ? bytes / 64 * 64 + 64 : bytes;
  return whole_lines < kLeastHugeBlock ? (Pages){aligned_alloc(64, whole_lines), whole_lines}
                                       : tenon_map_pages(whole_lines);
}

static void free_block(Pages block) {
  if (block.bytes < kLeastHugeBlock) {
    free(block.data);
  } else {
    tenon_unmap_pages(block);
  }
}

bool tenon_reserve(Pages* block, int64_t bytes, int64_t kept) {
  if (block->data != NULL && bytes <= block->bytes) return true;
  // What has grown once is likely to grow again.
  const int64_t generous = block->bytes + block->bytes / 2;
  if (kept == 0) {
    free_block(*block);
    *block = (Pages){0};
  }
  const Pages larger = allocate_block(bytes > generous ? bytes : generous);
  if (larger.data == NULL) return false;
  if (block->data != NULL) memcpy(larger.data, block->data, kept);
  free_block(*block);
  *block = larger;
  return true;
}

Workspace* tenon_create_workspace(const PlanHeader* plan) {
  const size_t words = (size_t)plan->sizes.count + plan->most_sizes + plan->buffers.count + plan->most_buffers;
  Workspace* workspace = calloc(1, sizeof(Workspace) + plan->cells * sizeof(Pages) + words * sizeof(int64_t));
  if (workspace == NULL) return NULL;
  workspace->cells = (Pages*)(workspace + 1);
  workspace->sizes = (int64_t*)(workspace->cells + plan->cells);
  workspace->given_sizes = workspace->sizes + plan->sizes.count;
  workspace->addresses = (void**)(workspace->given_sizes + plan->most_sizes);
  workspace->given_buffers = workspace->addresses + plan->buffers.count;
  return workspace;
}

void tenon_destroy_workspace(const PlanHeader* plan, Workspace* workspace) {
  if (workspace == NULL) return;
  free_block(workspace->arena);
  free_block(workspace->scratch);
  for (uint32_t cell = 0; cell < plan->cells; ++cell) free_block(workspace->cells[cell]);
  free(workspace);
}
