#include "driver/doctor.h"

#include <unistd.h>

#include <cstdlib>
#include <exception>
#include <filesystem>
#include <sstream>

#include "backend/cpu/targets.h"
#include "driver/backends.h"
#include "driver/compare/comparison.h"
#include "driver/device/gpu.h"
#include "driver/disk_cache.h"
#include "driver/feeds.h"
#include "driver/library/toolchain.h"
#include "lang/language.h"
#include "runtime/processors.h"
#include "support/display.h"
#include "support/error.h"
#include "support/text.h"

namespace tenon {
namespace {

constexpr std::string_view kSelfTest = R"(
graph test(x: f32[Rows, 64]) -> (y: f32[Rows, 48]) {
    param weight: f32[64, 48] = xavier_uniform
    y = softmax(tanh(x @ weight))
}
)";

std::string check_processor(const std::string&) {
  const Target best = cpu::find_target("native");
  std::vector<std::string> names;
  for (const Target& target : cpu::library_targets("native")) {
    if (cpu::runs_here(target)) names.push_back(target.name);
  }
  return fmt::format("runs {}; code is made for {}", join(names, ", "), best.name);
}

std::string check_threads(const std::string&) {
  const int quota = runtime::tenon_cgroup_quota("/proc/self/cgroup", "/sys/fs/cgroup");
  return fmt::format("{} by default, of {} online; {}", runtime::tenon_available_processors(),
                     counted(sysconf(_SC_NPROCESSORS_ONLN), "processor"),
                     quota > 0 ? "the cgroup's quota is " + counted(quota, "processor") : "no cgroup quota");
}

std::string check_compiling(const std::string& backend) {
  const Blueprint model = lang::load_source("self-test.tn", kSelfTest);
  const Comparison comparison = compare_model(model, {.backend = backend, .no_fallback = true, .no_cache = true},
                                              random_feeds(model, {.dims = {{"Rows", 67}}}), {});
  if (comparison.difference || !comparison.births.empty())
    fail("compiled code gives other results than the interpreter; try another --target, and report this");
  return "a small model compiles, runs, and agrees with the interpreter";
}

std::string check_gpu_compiler(const std::string& backend) { return backend_of({.backend = backend}).gpu->compiler(); }

std::string check_gpu(const std::string& backend) {
  const Gpu& gpu = backend_of({.backend = backend}).gpu->open();
  return fmt::format("{}, with {}; {}", gpu.name(), quantity(static_cast<double>(gpu.memory_bytes()), "B"),
                     check_compiling(backend));
}

std::string check_cache(const std::string&) {
  const CacheSettings settings = CacheSettings::from_environment();
  const DiskCache cache(settings, DiskCache::Missing::create);
  const std::string advice =
      "every start compiles anew, until TENON_CACHE_DIR names a folder that you own and can write to";
  if (!cache.problem().empty()) fail("{}; {}", cache.problem(), advice);
  if (access(settings.folder.c_str(), W_OK) != 0) fail("{} is read-only; {}", settings.folder, advice);
  const CacheUsage usage = cache.usage();
  return fmt::format("{} holds {} in {}, of at most {}", settings.folder, counted(usage.entries, "kernel"),
                     quantity(static_cast<double>(usage.bytes), "B"),
                     quantity(static_cast<double>(settings.most_bytes), "B"));
}

/// It links a program, since a compiler may be installed without its C library.
std::string check_c_compiler(const std::string& target) {
  const library::Toolchain toolchain(cpu::library_targets(target).front());
  const std::string source = toolchain.write("main.c", "#include <pthread.h>\nint main(void) { return 0; }\n");
  toolchain.run({source, "-pthread", "-lm", "-o", toolchain.path("main")});
  const std::string version = toolchain.run({"--version"});
  return version.substr(0, version.find('\n'));
}

std::string check_emulator(const std::string& target) {
  if (cpu::is_host_architecture(cpu::find_target(target))) return "not needed on this machine";
  const char* search = std::getenv("PATH");
  std::istringstream folders(search != nullptr ? search : "");
  for (std::string folder; std::getline(folders, folder, ':');) {
    const std::filesystem::path program = std::filesystem::path(folder) / ("qemu-" + target);
    if (access(program.c_str(), X_OK) == 0) return program;
  }
  fail("qemu-{} is not on the PATH; to try such programs here, on Debian run: sudo apt-get install qemu-user", target);
}

struct Check {
  const char* name;
  /// Says what is there, or throws an `Error` that says how to get it.
  std::string (*examine)(const std::string& argument);
  const char* argument = "";
  bool is_essential = false;
};

constexpr Check kChecks[] = {
    {.name = "processor", .examine = check_processor, .is_essential = true},
    {.name = "threads", .examine = check_threads, .is_essential = true},
    {.name = "self-test", .examine = check_compiling, .argument = "cpu", .is_essential = true},
    {"cache", check_cache},
    {"build", check_c_compiler, "native"},
    {"build aarch64", check_c_compiler, "aarch64"},
    {"build riscv64", check_c_compiler, "riscv64"},
    {"emulate aarch64", check_emulator, "aarch64"},
    {"emulate riscv64", check_emulator, "riscv64"},
    {"mlir", check_compiling, "mlir"},
    {"cuda compiler", check_gpu_compiler, "cuda"},
    {"cuda", check_gpu, "cuda"},
    {"vulkan compiler", check_gpu_compiler, "vulkan"},
    {"vulkan", check_gpu, "vulkan"},
};

}  // namespace

void diagnose(const std::function<void(const Diagnosis&)>& report) {
  for (const Check& check : kChecks) {
    Diagnosis diagnosis{check.name, check.is_essential};
    try {
      diagnosis.text = check.examine(check.argument);
      diagnosis.is_sound = true;
    } catch (const std::exception& error) {
      diagnosis.text = error.what();
    }
    report(diagnosis);
  }
}

}  // namespace tenon
