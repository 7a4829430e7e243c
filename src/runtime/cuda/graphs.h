// Launching batches as CUDA graphs, which are kept for the runs that follow.
#pragma once

#include "runtime/cuda/driver.h"
#include "runtime/device.h"

TENON_RUNTIME_BEGIN

typedef struct {
  void* module;
  void* function;
  LaunchForm form;
} CudaKernel;

typedef struct CudaGraph CudaGraph;

/// The graphs of a device, from the last used on. It starts as zeros.
typedef struct {
  CudaGraph* first;
} CudaGraphs;

/// Launches the batch on the default stream, and gives the driver's status.
TENON_RUNTIME int tenon_replay(const CudaDriver* driver, CudaGraphs* graphs, const Batch* batch);
/// Destroys the graphs that launch `kernel`.
TENON_RUNTIME void tenon_forget_graphs(const CudaDriver* driver, CudaGraphs* graphs, const DeviceKernel* kernel);

TENON_RUNTIME_END
