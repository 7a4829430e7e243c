// What a GPU can do at best, as the yardstick for a kernel's speed.
#pragma once

#include "driver/device/gpu.h"

namespace tenon {

/// The operations a second of products in registers: on CUDA's tensor cores for bf16, and otherwise in f32.
double measure_gpu_products(const GpuInterface& interface, DType factors);
/// The bytes a second that a large copy reads and writes.
double measure_gpu_bandwidth(const Gpu& gpu);

}  // namespace tenon
