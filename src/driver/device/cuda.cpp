// CUDA: its targets, the GPU, and NVRTC, which is opened at first need.
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>

#include "driver/device/gpu.h"
#include "runtime/cuda/cuda_device.h"
#include "runtime/cuda/driver.h"
#include "support/error.h"
#include "support/text.h"

namespace tenon {
namespace {

/// An architecture, with the measures of its best-known GPU.
struct Architecture {
  int number;
  int multiprocessors;
  int shared_kibibytes;
};

constexpr Architecture kArchitectures[] = {{80, 108, 163}, {86, 82, 99},    {89, 128, 99},
                                           {90, 132, 227}, {100, 148, 227}, {120, 170, 99}};
constexpr const char* kCommonTarget = "sm_90";

GpuTarget target_for(int architecture, int multiprocessors, int64_t shared_bytes) {
  return {fmt::format("sm_{}", architecture),
          {.compute_capability = architecture, .multiprocessors = multiprocessors, .shared_bytes = shared_bytes}};
}

const Gpu& open_cuda() {
  static const Gpu* const kGpu = [] {
    runtime::CudaFacts facts;
    runtime::Message message;
    runtime::Device* device = runtime::tenon_open_cuda(&facts, &message);
    if (device == nullptr) throw Error(message.text);
    if (facts.architecture < kArchitectures[0].number) {
      runtime::tenon_close_cuda(device);
      fail("CUDA needs a GPU of sm_{} or later, but {} is sm_{}", kArchitectures[0].number, facts.name,
           facts.architecture);
    }
    return new Gpu(*device, facts.name, target_for(facts.architecture, facts.processors, facts.shared_bytes),
                   facts.memory_bytes);
  }();
  return *kGpu;
}

GpuTarget find_cuda_target(const std::string& name) {
  if (name == "native") {
    try {
      return open_cuda().target();
    } catch (const Error&) {
      return find_cuda_target(kCommonTarget);
    }
  }
  for (const auto& [number, multiprocessors, shared_kibibytes] : kArchitectures) {
    GpuTarget target = target_for(number, multiprocessors, int64_t{shared_kibibytes} << 10);
    if (target.name == name) return target;
  }
  fail("CUDA has no target '{}'; its targets are native, {}", name, join(cuda_target_names(), ", "));
}

/// The major versions of NVRTC, first the one whose code this machine's driver loads.
std::array<int, 2> nvrtc_majors() {
  runtime::CudaDriver driver;
  runtime::Message ignored;
  if (runtime::tenon_open_cuda_driver(&driver, &ignored) && runtime::tenon_cuda_major(&driver) == 12) return {12, 13};
  return {13, 12};
}

/// Where NVRTC may be: where the user says, among the system's libraries, in a toolkit, or in pip's package.
std::vector<std::string> nvrtc_paths() {
  if (const char* chosen = std::getenv("TENON_NVRTC"); chosen != nullptr && *chosen != '\0') return {chosen};
  std::vector<std::filesystem::path> folders = {"", "/usr/local/cuda/lib64"};
  if (const char* home = std::getenv("CUDA_HOME"))
    folders.insert(folders.begin(), std::filesystem::path(home) / "lib64");
  if (Dl_info own; dladdr(&kCuda, &own) != 0 && std::filesystem::path(own.dli_fname).is_absolute()) {
    const auto packages = std::filesystem::path(own.dli_fname).parent_path().parent_path();
    folders.insert(folders.end(), {packages / "nvidia/cu13/lib", packages / "nvidia/cuda_nvrtc/lib"});
  }
  std::vector<std::string> paths;
  for (const int major : nvrtc_majors()) {
    for (const std::filesystem::path& folder : folders) paths.push_back(folder / fmt::format("libnvrtc.so.{}", major));
  }
  return paths;
}

class Nvrtc {
 public:
  Nvrtc() {
    for (const std::string& path : nvrtc_paths()) {
      if (library_ == nullptr) library_ = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    }
    if (library_ == nullptr)
      fail(
          "compiling for CUDA needs NVRTC, which was not found; run 'pip install nvidia-cuda-nvrtc', install the CUDA "
          "toolkit, or set TENON_NVRTC to the library's path");
    call("nvrtcVersion", &major_, &minor_);
    open_builtins();
  }

  std::string version() const { return fmt::format("NVRTC {}.{}", major_, minor_); }

  std::string compile(const std::string& source, int architecture) const {
    void* program = nullptr;
    check(call("nvrtcCreateProgram", &program, source.c_str(), +"kernel.cu", 0, kNoList, kNoList), "");
    const std::shared_ptr<void> destroyer(nullptr, [&](void*) { call("nvrtcDestroyProgram", &program); });
    // The suffix allows the instructions that only Hopper has.
    const std::string option = fmt::format("--gpu-architecture=sm_{}{}", architecture, architecture == 90 ? "a" : "");
    // From version 13 on, NVRTC would start the driver to keep a cache beside Tenon's.
    const char* options[] = {option.c_str(), "--no-cache"};
    if (const int status = call("nvrtcCompileProgram", program, major_ >= 13 ? 2 : 1, +options); status != 0)
      check(status, fetch(program, "nvrtcGetProgramLogSize", "nvrtcGetProgramLog").c_str());
    return fetch(program, "nvrtcGetCUBINSize", "nvrtcGetCUBIN");
  }

 private:
  static constexpr const char* const* kNoList = nullptr;

  /// NVRTC opens its second library by name alone, and in pip's package of 13.0 it does not look beside itself.
  void open_builtins() const {
    Dl_info own;
    if (dladdr(dlsym(library_, "nvrtcVersion"), &own) == 0) return;
    const std::string name = fmt::format("libnvrtc-builtins.so.{}.{}", major_, minor_);
    dlopen(std::filesystem::path(own.dli_fname).replace_filename(name).c_str(), RTLD_NOW | RTLD_LOCAL);
  }

  /// The arguments must have the types of the function's parameters.
  template <typename Result = int, typename... Arguments>
  Result call(const char* name, Arguments... arguments) const {
    void* function = dlsym(library_, name);
    if (function == nullptr) fail("this NVRTC is too old: it lacks {}", name);
    return reinterpret_cast<Result (*)(Arguments...)>(function)(arguments...);
  }

  void check(int status, const char* log) const {
    if (status != 0)
      fail("{} could not compile a kernel: {}\n{}", version(), call<const char*>("nvrtcGetErrorString", status), log);
  }

  std::string fetch(void* program, const char* get_size, const char* get_bytes) const {
    size_t size = 0;
    check(call(get_size, program, &size), "");
    std::string bytes(size, '\0');
    check(call(get_bytes, program, bytes.data()), "");
    return bytes;
  }

  void* library_ = nullptr;
  int major_ = 0;
  int minor_ = 0;
};

const Nvrtc& nvrtc() {
  static const Nvrtc kNvrtc;
  return kNvrtc;
}

}  // namespace

constexpr GpuInterface kCuda = {open_cuda, find_cuda_target, [] { return nvrtc().version(); },
                                [](const std::string& source, const gpu::Device& traits) {
                                  return nvrtc().compile(source, traits.compute_capability);
                                }};

std::vector<std::string> cuda_target_names() {
  std::vector<std::string> names;
  for (const Architecture& architecture : kArchitectures) names.push_back(fmt::format("sm_{}", architecture.number));
  return names;
}

}  // namespace tenon
