// The tensors that last between the runs of a built library.
#pragma once

#include <inttypes.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

#include "driver/library/c/built.h"
#include "driver/library/c/elements.h"
#include "runtime/memory.h"

/// Without state it has no pages, and the functions here do nothing.
typedef struct {
  Device* device;  ///< The GPU that has the pages, if any.
  Pages pages;
  pthread_mutex_t turn;
} HeldState;

static tenon_status device_failure(const Message* message, tenon_error* error) {
  return failure(error, message->failure == kNoMemory ? TENON_OUT_OF_MEMORY : TENON_DEVICE_FAILED, "%s", message->text);
}

/// Waits for a run or a call on another thread to end.
static void lock_state(HeldState* state) {
  if (state->pages.data != NULL) pthread_mutex_lock(&state->turn);
}

static void unlock_state(HeldState* state) {
  if (state->pages.data != NULL) pthread_mutex_unlock(&state->turn);
}

static bool move_state(const HeldState* state, void* to, const void* from, int64_t bytes, Direction direction,
                       Message* message) {
  if (bytes == 0) return true;
  if (state->device != NULL) return state->device->copy(state->device, to, from, bytes, direction, message);
  memcpy(to, from, bytes);
  return true;
}

/// A GPU that fails here has failed for good, so the next run reports it.
static void restart_state(HeldState* state, const char* weights) {
  if (state->pages.data == NULL) return;
  Message ignored;
  lock_state(state);
  if (state->device != NULL) {
    state->device->clear(state->device, state->pages.data, state->pages.bytes, &ignored);
  } else if (madvise(state->pages.data, state->pages.bytes, MADV_DONTNEED) != 0) {
    memset(state->pages.data, 0, state->pages.bytes);
  }
  for (int32_t number = 0; number < kBuiltState.count; ++number) {
    const StatePlace place = kBuiltState.places[number];
    if (place.start >= 0)
      move_state(state, state->pages.data + place.offset, weights + place.start, place.bytes, kToDevice, &ignored);
  }
  unlock_state(state);
}

/// Pages that are never written cost no memory, so a long cache grows as it is used.
static tenon_status open_state(HeldState* state, const char* weights, tenon_error* error) {
  if (kBuiltState.count == 0) return TENON_OK;
  const int64_t bytes = kBuiltState.bytes > 0 ? kBuiltState.bytes : 1;
  Message message;
  char* data = state->device != NULL
                   ? state->device->allocate(state->device, bytes, &message)
                   : mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (data == NULL) return device_failure(&message, error);
  if (data == MAP_FAILED)
    return failure(error, TENON_OUT_OF_MEMORY, "out of memory: the state needs %" PRId64 " bytes", bytes);
  state->pages = (Pages){data, bytes};
  pthread_mutex_init(&state->turn, NULL);
  restart_state(state, weights);
  return TENON_OK;
}

static void close_state(HeldState* state) {
  if (state->pages.data == NULL) return;
  pthread_mutex_destroy(&state->turn);
  if (state->device != NULL) {
    state->device->release(state->device, state->pages.data);
  } else {
    tenon_unmap_pages(state->pages);
  }
}

/// Copies the tensor with that name to `to` or, if that is null, from `from`.
static tenon_status copy_state(HeldState* state, const char* name, void* to, const void* from, size_t bytes,
                               tenon_error* error) {
  if (state == NULL || name == NULL || (to == NULL && from == NULL && bytes > 0))
    return failure(error, TENON_BAD_CALL, "the model, the name or the data is null");
  int32_t number = 0;
  while (number < kBuiltState.count && strcmp(kBuiltState.ports[number].name, name) != 0) ++number;
  if (number == kBuiltState.count) return failure(error, TENON_BAD_INPUT, "the model has no state '%s'", name);
  const StatePlace place = kBuiltState.places[number];
  if (bytes != (uint64_t)place.bytes)
    return failure(error, TENON_BAD_INPUT, "the state '%s' has %" PRId64 " bytes, not %zu", name, place.bytes, bytes);
  char* held = state->pages.data + place.offset;
  Message message;
  lock_state(state);
  const bool succeeded = to != NULL ? move_state(state, to, held, place.bytes, kToHost, &message)
                                    : move_state(state, held, from, place.bytes, kToDevice, &message);
  unlock_state(state);
  return succeeded ? TENON_OK : device_failure(&message, error);
}
