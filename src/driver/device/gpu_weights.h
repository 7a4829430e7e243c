// Weights in a GPU's memory. Executables share each that they have in common, also those of different models.
#pragma once

#include <vector>

#include "driver/device/gpu.h"
#include "driver/options.h"
#include "plan/memory.h"

namespace tenon {

/// What keeps one executable's weights on the device.
struct GpuWeights {
  const char* base = nullptr;  ///< What its plan's offsets count from.
  std::vector<GpuMemory> blocks;
};

/// Makes the weights of `memory`, sends those that the GPU lacks, and sets the placements' offsets to where they lie.
GpuWeights send_weights(const Gpu& gpu, MemoryPlan& memory, const CompileOptions& options);

}  // namespace tenon
