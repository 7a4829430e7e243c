// The machine code of units: from the disk cache where it is there, and otherwise from the generators and LLVM.
#pragma once

#include <span>
#include <vector>

#include "backend/cpu/llvm/loaded_code.h"
#include "driver/cache_entry.h"
#include "driver/disk_cache.h"
#include "driver/options.h"
#include "driver/summary.h"
#include "ir/target.h"
#include "plan/schedule.h"

namespace tenon {

/// Kernels that are ready to link, in the order of their calls.
struct KernelCode {
  std::vector<cpu::ObjectCode> objects;  ///< A function's name follows from its unit and its target.
  std::vector<KernelNeeds> needs;
  int compiled = 0;  ///< How many were not in the cache.
};

/// The cache that the options and the environment ask for.
CacheSettings cache_of(const CompileOptions& options);

/// The key in the cache of a call's kernel, for which `circumstances` says all that it depends on beside its unit.
std::string kernel_key(const Call& call, const std::string& circumstances);
/// The object that the cache has under `key`, if any, whose needs it puts in `needs`.
std::optional<std::string> find_kernel(const DiskCache& cache, std::string_view key, KernelNeeds& needs);

/// The code for the units of `calls`, whose keys differ. It adds its stages to `timings`.
KernelCode kernel_code(std::span<const Call* const> calls, const Target& target, const CacheSettings& settings,
                       int threads, std::vector<Timing>& timings);

}  // namespace tenon
