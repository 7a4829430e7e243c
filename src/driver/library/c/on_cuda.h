// Putting a built model's kernels and weights on an NVIDIA GPU.
#pragma once

#include "driver/library/c/state.h"
#include "runtime/cuda/cuda_device.h"
#include "runtime/executor.h"

/// What a model holds of a GPU. It starts as zeros.
typedef struct {
  Device* device;
  CudaFacts facts;
  char* weights;
  DeviceKernel** kernels[kPlanKinds];  ///< Each list ends in a null.
} OnCuda;

static tenon_status open_gpu(OnCuda* gpu, tenon_error* error) {
  Message message;
  gpu->device = tenon_open_cuda(&gpu->facts, &message);
  return gpu->device != NULL ? TENON_OK : device_failure(&message, error);
}

static bool gpu_runs(const OnCuda* gpu, const BuiltCode* code) {
  const int32_t architecture = atoi(code->target + strlen("sm_"));
  bool runs = gpu->facts.architecture / 10 == architecture / 10 && gpu->facts.architecture >= architecture;
  for (int kind = 0; kind < kPlanKinds; ++kind) {
    for (int32_t kernel = 0; kernel < code->kernel_counts[kind]; ++kernel)
      runs = runs && code->device_code[kind][kernel].form.shared_bytes <= gpu->facts.shared_bytes;
  }
  return runs;
}

/// Points a program, whose weights are the host's, at the device.
static tenon_status move_to_gpu(OnCuda* gpu, const BuiltCode* code, int kind, Program* program, tenon_error* error) {
  Device* device = gpu->device;
  Message message;
  if (gpu->weights == NULL) {
    const int64_t bytes = kBuilt.seeded_bytes + kBuilt.weight_bytes;
    gpu->weights = device->allocate(device, bytes, &message);
    if (gpu->weights == NULL ||
        (bytes > 0 &&
         !device->copy(device, gpu->weights, program->weights - kBuilt.seeded_bytes, bytes, kToDevice, &message)))
      return device_failure(&message, error);
  }
  gpu->kernels[kind] = calloc(code->kernel_counts[kind] + 1, sizeof(DeviceKernel*));
  if (gpu->kernels[kind] == NULL) return failure(error, TENON_OUT_OF_MEMORY, "out of memory");
  for (int32_t kernel = 0; kernel < code->kernel_counts[kind]; ++kernel) {
    gpu->kernels[kind][kernel] = device->load(device, code->device_code[kind] + kernel, &message);
    if (gpu->kernels[kind][kernel] == NULL) return device_failure(&message, error);
  }
  *program = (Program){.plan = program->plan,
                       .weights = gpu->weights + kBuilt.seeded_bytes,
                       .device = device,
                       .device_kernels = gpu->kernels[kind]};
  return TENON_OK;
}

static void close_gpu(OnCuda* gpu) {
  if (gpu->device == NULL) return;
  for (int kind = 0; kind < kPlanKinds; ++kind) {
    for (DeviceKernel** kernel = gpu->kernels[kind]; kernel != NULL && *kernel != NULL; ++kernel)
      gpu->device->unload(gpu->device, *kernel);
    free(gpu->kernels[kind]);
  }
  if (gpu->weights != NULL) gpu->device->release(gpu->device, gpu->weights);
  tenon_close_cuda(gpu->device);
}
