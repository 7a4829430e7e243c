// An NVIDIA GPU as a `Device`. Its work goes to the default stream of the context that other libraries use too.
#pragma once

#include "runtime/device.h"

TENON_RUNTIME_BEGIN

typedef struct {
  char name[256];
  int32_t architecture;  ///< 90 for sm_90.
  int32_t processors;
  int32_t shared_bytes;  ///< The most for one block.
  int64_t memory_bytes;
} CudaFacts;

/// The first GPU that `CUDA_VISIBLE_DEVICES` leaves, or null and a message that says what is missing.
TENON_RUNTIME Device* tenon_open_cuda(CudaFacts* facts, Message* message);
/// Closes a device that holds no memory and no kernel.
TENON_RUNTIME void tenon_close_cuda(Device* device);
/// Returns when the GPU has done the work of every stream, also of other libraries.
TENON_RUNTIME void tenon_drain_cuda(Device* device);

TENON_RUNTIME_END
