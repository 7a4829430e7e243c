#include "driver/kernel_code.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <string>
#include <utility>

#include "backend/cpu/generators.h"
#include "backend/cpu/llvm/codegen.h"
#include "driver/compilation.h"
#include "support/hash.h"
#include "support/parallel.h"

namespace tenon {

std::string kernel_key(const Call& call, const std::string& circumstances) {
  const Unit& unit = call.unit;
  return "kernel_" +
         content_key(fmt::format("{} {} {} {} {}", call.key, static_cast<int>(unit.generator), unit.anchor.index,
                                 unit.parameter_count, circumstances + (unit.in_place ? " in place" : "")));
}

std::optional<std::string> find_kernel(const DiskCache& cache, std::string_view key, KernelNeeds& needs) {
  const std::optional<std::string> entry = cache.find(key);
  return entry ? decode_entry(*entry, needs) : std::nullopt;
}

CacheSettings cache_of(const CompileOptions& options) {
  return options.no_cache ? CacheSettings{} : CacheSettings::from_environment();
}

KernelCode kernel_code(std::span<const Call* const> calls, const Target& target, const CacheSettings& settings,
                       int threads, std::vector<Timing>& timings) {
  if (calls.empty()) return {};
  const DiskCache cache(settings, DiskCache::Missing::create);
  KernelCode code{std::vector<cpu::ObjectCode>(calls.size()), std::vector<KernelNeeds>(calls.size())};
  std::vector<std::pair<size_t, kernel::Kernel>> missing;
  timed(timings, "cache", [&] {
    for (size_t number = 0; number < calls.size(); ++number) {
      code.objects[number].name = kernel_key(*calls[number], target.name + target.features);
      if (std::optional<std::string> object = find_kernel(cache, code.objects[number].name, code.needs[number])) {
        code.objects[number].bytes = *std::move(object);
      } else {
        missing.push_back({number, {}});
      }
    }
  });
  timed(timings, "generate", [&] {
    parallel_for(missing.size(), threads,
                 [&](size_t job) { missing[job].second = cpu::generate(calls[missing[job].first]->unit, target); });
  });
  std::ranges::sort(missing, std::greater(), [](const auto& job) { return job.second.instructions.size(); });
  timed(timings, "llvm", [&] {
    parallel_for(missing.size(), threads, [&](size_t job) {
      const auto& [number, kernel] = missing[job];
      cpu::ObjectCode& object = code.objects[number];
      object.bytes = cpu::compile_kernel(kernel, object.name, target, cpu::CodeForm::object);
      code.needs[number] = kernel.needs;
      cache.store(object.name, encode_entry(kernel.needs, object.bytes));
    });
  });
  code.compiled = static_cast<int>(missing.size());
  return code;
}

}  // namespace tenon
