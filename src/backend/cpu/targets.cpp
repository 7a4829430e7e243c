#include "backend/cpu/targets.h"

#include <algorithm>

#include "runtime/instruction_sets.h"
#include "support/error.h"
#include "support/text.h"

namespace tenon::cpu {
namespace {

/// The best of each architecture first.
std::vector<Target> public_targets() {
  return {
      {.name = "x86-64-v4-vnni",
       .triple = "x86_64-linux-gnu",
       .processor = "x86-64-v4",
       .vector_bytes = 64,
       .vector_registers = 32,
       .features = "+avx512vnni",
       .byte_dot = ByteDot::quads},
      {.name = "x86-64-v4",
       .triple = "x86_64-linux-gnu",
       .processor = "x86-64-v4",
       .vector_bytes = 64,
       .vector_registers = 32,
       .byte_dot = ByteDot::pairs},
      {.name = "x86-64-v3", .triple = "x86_64-linux-gnu", .processor = "x86-64-v3", .byte_dot = ByteDot::pairs},
      // 32 registers of 128 bits, taken in pairs: a tile's 6 x 16 sums fill 24, and every loop has two chains of work.
      {.name = "aarch64-dot",
       .triple = "aarch64-linux-gnu",
       .processor = "generic",
       .features = "+neon,+dotprod",
       .has_masked_memory = false,
       .byte_dot = ByteDot::signed_quads},
      {"aarch64", "aarch64-linux-gnu", "generic", 32, 16, "+neon", "", /*has_masked_memory=*/false},
      // The same as register groups. Each instruction names its 8 lanes, so any longer register gives the same bits.
      // QEMU 7.2, on which most people will try the code, crashes on the conversions that round towards zero.
      {"riscv64", "riscv64-linux-gnu", "generic-rv64", 32, 16, "+m,+a,+f,+d,+c,+v", "lp64d",
       /*has_masked_memory=*/true, /*has_half_conversions=*/false, /*has_vector_truncation=*/false},
  };
}

/// The AVX-512 schedules with each vector split in two, to test them on a machine without AVX-512.
Target split_target() { return {"x86-64-v4-split", "x86_64-linux-gnu", "x86-64-v3", 64, 32}; }

/// `target` with what this processor has beyond it.
Target with_host_extensions(Target target) {
#if defined(__x86_64__)
  const bool is_wide = target.vector_bytes == 64;
  if (!is_wide && __builtin_cpu_supports("avxvnni")) {
    target.features = "+avxvnni";
    target.byte_dot = ByteDot::quads;
  }
  if (is_wide && __builtin_cpu_supports("avx512bf16")) {
    target.features += target.features.empty() ? "+avx512bf16" : ",+avx512bf16";
    target.has_bf16_dot = true;
  }
#endif
  return target;
}

}  // namespace

std::vector<std::string> target_names() {
  std::vector<std::string> names = {"native"};
  for (const Target& target : public_targets()) names.push_back(target.name);
  return names;
}

Target find_target(const std::string& name) {
  if (name == split_target().name) return split_target();
  for (const Target& target : public_targets()) {
    if (name == target.name) return target;
    if (name == "native" && runs_here(target)) return with_host_extensions(target);
  }
  if (name == "native") {
    fail(
        "this processor lacks what generated code needs (AVX2 and FMA, NEON, or RISC-V's vectors); the reference back "
        "end runs anywhere");
  }
  fail("there is no target '{}'; the targets are {}", name, join(target_names(), ", "));
}

std::vector<Target> library_targets(const std::string& name) {
  std::vector<Target> targets = public_targets();
  std::erase_if(targets, [&](const Target& target) {
    return name == "native" ? !is_host_architecture(target) : name != target.name;
  });
  if (targets.empty())
    fail("there is no target '{}' for a library; the targets are {}", name, join(target_names(), ", "));
  return targets;
}

bool is_host_architecture(const Target& target) { return target.triple.starts_with(TENON_ARCHITECTURE); }

bool runs_here(const Target& target) {
  // Asking the processor is slow in a virtual machine.
  static const std::vector<Target> kRunnable = [] {
    std::vector<Target> targets = public_targets();
    std::erase_if(targets, [](const Target& each) { return !tenon_has_instruction_set(each.name.c_str()); });
    return targets;
  }();
  return std::ranges::count(kRunnable, target.name == split_target().name ? target.processor : target.name,
                            &Target::name) > 0;
}

}  // namespace tenon::cpu
