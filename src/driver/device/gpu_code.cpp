#include "driver/device/gpu_code.h"

#include <algorithm>
#include <cstring>

#include "driver/backends.h"
#include "driver/kernel_code.h"
#include "support/error.h"
#include "support/parallel.h"

namespace tenon {
namespace {

/// All that a kernel's code depends on beside its unit.
std::string circumstances_of(const GpuInterface& interface, const gpu::Device& traits) {
  return fmt::format("{} {} {} {} {} {} {} {}", interface.compiler(), traits.compute_capability, traits.multiprocessors,
                     traits.most_threads, traits.shared_bytes, traits.subgroup_size, traits.has_f64, traits.fuses_fma);
}

std::string encode(const GpuKernel& kernel) {
  return std::string(reinterpret_cast<const char*>(&kernel.form), sizeof kernel.form) + kernel.bytes;
}

GpuKernel decode(const std::string& object) {
  GpuKernel kernel{object.substr(sizeof(runtime::LaunchForm))};
  std::memcpy(&kernel.form, object.data(), sizeof kernel.form);
  return kernel;
}

}  // namespace

GpuCode gpu_code(Compilation& compilation, const CompileOptions& options) {
  const std::vector<const Call*> calls = distinct_calls(compilation);
  if (calls.empty()) return {};
  const GpuInterface& interface = *backend_of(options).gpu;
  const gpu::Device traits = interface.find_target(options.target).traits;
  const std::string circumstances = circumstances_of(interface, traits);
  const DiskCache cache(cache_of(options), DiskCache::Missing::create);
  GpuCode code{std::vector<GpuKernel>(calls.size())};
  std::vector<KernelNeeds> needs(calls.size());
  std::vector<std::pair<size_t, gpu::Source>> missing;
  timed(compilation.timings, "cache", [&] {
    for (size_t number = 0; number < calls.size(); ++number) {
      if (const auto object = find_kernel(cache, kernel_key(*calls[number], circumstances), needs[number])) {
        code.kernels[number] = decode(*object);
      } else {
        missing.push_back({number, {}});
      }
    }
  });
  timed(compilation.timings, "generate", [&] {
    parallel_for(missing.size(), compilation.threads,
                 [&](size_t job) { missing[job].second = gpu::generate(calls[missing[job].first]->unit, traits); });
  });
  std::ranges::sort(missing, std::greater(), [](const auto& job) { return job.second.text.size(); });
  timed(compilation.timings, traits.dialect == gpu::Dialect::cuda ? "nvrtc" : "glslang", [&] {
    parallel_for(missing.size(), compilation.threads, [&](size_t job) {
      const auto& [number, source] = missing[job];
      code.kernels[number] = {interface.compile(source.text, traits),
                              {source.threads, static_cast<int32_t>(source.shared_bytes), source.starts_early ? 1 : 0}};
      needs[number] = source.needs;
      cache.store(kernel_key(*calls[number], circumstances), encode_entry(source.needs, encode(code.kernels[number])));
    });
  });
  code.compiled = static_cast<int>(missing.size());
  set_needs(compilation, needs);
  return code;
}

}  // namespace tenon
