// Turning a unit into the source text of a GPU kernel, and how such a kernel is launched.
//
// A kernel takes one block of 64-bit words, in the order of `LaunchWord`. On CUDA the block is the one by-value
// parameter of `extern "C" tenon_kernel`. On Vulkan the entry point is `main`, and its one push constant is the block's
// device address. Every address is a device address and a multiple of 16, even that of an empty buffer, at which 16
// bytes may be read.
//
// A launch has `needs.tasks` workgroups of `threads` along x, and is left out if that is not positive. On CUDA the
// workgroups all lie along x. On Vulkan a workgroup's number is x + y * (workgroups along x), so the launch may fold
// them in any way, and those beyond the last do nothing.
//
// CUDA text needs no header and no option but the architecture. GLSL is for Vulkan 1.2, with the features
// bufferDeviceAddress, shaderInt64, storageBuffer8BitAccess and storageBuffer16BitAccess, and shaderFloat64 if the
// device says that it has f64.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "plan/schedule.h"

namespace tenon::gpu {

enum class Dialect : uint8_t { cuda, glsl };

/// What the generators need to know about a GPU. The defaults describe an H100.
struct Device {
  Dialect dialect = Dialect::cuda;
  int compute_capability = 90;   ///< On CUDA, ten times the major number plus the minor.
  int multiprocessors = 132;     ///< The workgroups that it takes to keep the device busy.
  int most_threads = 1024;       ///< In a workgroup, along x. It is at least 128.
  int64_t shared_bytes = 98304;  ///< The most that a workgroup may have. It is at least 16 KiB.
  /// On Vulkan, the size of every subgroup of a compute shader if that is fixed and they can shuffle, or else 1.
  int subgroup_size = 32;
  bool has_f64 = true;
  bool fuses_fma = true;  ///< Whether `fma` rounds once. On lavapipe it does not.
};

/// The positions in a launch's block.
enum LaunchWord : uint8_t {
  kFaultAddress,    ///< Of the run's `FaultRecord`.
  kLaunchNumber,    ///< Copied to the record by a fault.
  kScratchAddress,  ///< Of `needs.scratch_bytes`, for the whole launch, which may hold anything.
  kFirstBuffer,     ///< The addresses of the unit's inputs, then of its outputs, then its `parameter_count` sizes.
};

/// The first fault of a run, which must start as zeros. Kernels go on after a fault, within their buffers.
struct FaultRecord {
  uint32_t fault;  ///< 0, or the position from 1 in `needs.faults`.
  uint32_t launch;
  int64_t values[2];  ///< As a CPU kernel gives them.
};

/// A generated kernel.
struct Source {
  std::string text;
  int threads = 1;           ///< In each workgroup.
  int64_t shared_bytes = 0;  ///< On CUDA, the dynamic shared memory of the launch. GLSL declares its own.
  KernelNeeds needs;
  /// Whether the kernel itself waits for the one before it, so that it should be launched with CUDA's programmatic
  /// stream serialization. It is right without that too, but each launch then takes a microsecond or two longer.
  bool starts_early = false;
};

/// Why the unit must fall back to the CPU, if it must.
std::optional<std::string> refusal(const Unit& unit, const Device& device);
/// The kernel for a unit that is not refused.
Source generate(const Unit& unit, const Device& device);
/// The same in the kernel IR's text form.
std::string print_kernel(const Unit& unit, const Device& device);

}  // namespace tenon::gpu
