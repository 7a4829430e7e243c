#include "driver/device/vulkan.h"

#include "support/error.h"

namespace tenon {
namespace {

const Gpu& open_vulkan() {
  static const Gpu* const kGpu = vulkan::open_gpu().release();
  return *kGpu;
}

GpuTarget find_vulkan_target(const std::string& name) {
  if (name != "native") fail("Vulkan has no target '{}'; its only target is native", name);
  try {
    return open_vulkan().target();
  } catch (const Error&) {
    // The least that Vulkan promises.
    return {"any",
            {.dialect = gpu::Dialect::glsl,
             .multiprocessors = 32,
             .most_threads = 128,
             .shared_bytes = 16 << 10,
             .subgroup_size = 1,
             .has_f64 = false,
             .fuses_fma = false}};
  }
}

}  // namespace

constexpr GpuInterface kVulkan = {
    open_vulkan, find_vulkan_target, vulkan::compiler_version,
    [](const std::string& source, const gpu::Device&) { return vulkan::compile_glsl(source, "main"); }};

#if !TENON_HAS_VULKAN
namespace vulkan {

[[noreturn]] static void refuse() {
  fail(
      "this Tenon was built without Vulkan; on Debian run 'sudo apt-get install glslang-dev libvulkan-dev "
      "spirv-tools', "
      "and build it again");
}

std::unique_ptr<Gpu> open_gpu() { refuse(); }
std::string compiler_version() { refuse(); }
std::string compile_glsl(const std::string&, const std::string&) { refuse(); }
std::string link_spirv(std::span<const std::string>) { refuse(); }
std::string disassemble(const std::string&) { refuse(); }

}  // namespace vulkan
#endif

}  // namespace tenon
