// The code of units for a GPU: from the disk cache where it is there, and otherwise from the generators and a compiler.
#pragma once

#include <string>
#include <vector>

#include "driver/compilation.h"
#include "driver/device/gpu.h"

namespace tenon {

/// One kernel, ready for a device to load.
struct GpuKernel {
  std::string bytes;
  runtime::LaunchForm form{};

  runtime::DeviceCode code() const { return {bytes.data(), std::ssize(bytes), form}; }
};

struct GpuCode {
  std::vector<GpuKernel> kernels;  ///< By their numbers in the plan.
  int compiled = 0;                ///< How many were not in the cache.
};

/// The code for a compilation that a GPU's back end planned. It tells the steps their needs, and adds to the timings.
GpuCode gpu_code(Compilation& compilation, const CompileOptions& options);

}  // namespace tenon
