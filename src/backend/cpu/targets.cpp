#include "backend/cpu/targets.h"

#include "support/error.h"
#include "support/text.h"

namespace tenon::cpu {
namespace {

/// The best first.
std::vector<Target> all_targets() {
  const std::string x86 = "x86_64-unknown-linux-gnu";
  return {
      {"x86-64-v4", x86, "x86-64-v4", 64, 32},
      {"x86-64-v3", x86, "x86-64-v3", 32, 16},
      // The AVX-512 schedules with each vector split in two, to test them on a machine without AVX-512.
      {"x86-64-v4-split", x86, "x86-64-v3", 64, 32},
  };
}

}  // namespace

std::vector<std::string> target_names() {
  std::vector<std::string> names = {"native"};
  for (const Target& target : all_targets()) {
    if (target.name == target.processor) names.push_back(target.name);
  }
  return names;
}

Target find_target(const std::string& name) {
  for (const Target& target : all_targets()) {
    if (name == "native" ? runs_here(target) : name == target.name) return target;
  }
  if (name == "native")
    fail("this processor lacks AVX2 or FMA, which generated code needs; the reference back end runs anywhere");
  fail("there is no target '{}'; the targets are {}", name, join(target_names(), ", "));
}

bool runs_here([[maybe_unused]] const Target& target) {
#if defined(__x86_64__)
  const bool v3 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
  const bool v4 =
      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq");
  return v3 && (v4 || target.processor == "x86-64-v3");
#else
  return false;
#endif
}

}  // namespace tenon::cpu
