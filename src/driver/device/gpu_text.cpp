#include "driver/device/gpu_text.h"

#include "driver/backends.h"
#include "driver/device/vulkan.h"
#include "support/error.h"
#include "support/text.h"

namespace tenon {
namespace {

std::string kernel_text(const Unit& unit, const std::string& name, const gpu::Device& traits, Stage stage) {
  if (stage == Stage::kernel) return name + ": " + gpu::print_kernel(unit, traits);
  const gpu::Source source = gpu::generate(unit, traits);
  const std::string heading =
      fmt::format("// {}: {} blocks of {} threads\n", name, to_string(source.needs.tasks), source.threads);
  if (stage == Stage::glsl) return heading + source.text;
  if (stage != Stage::cuda) return vulkan::compile_glsl(source.text, name);
  return fmt::format("{0}#define tenon_kernel {1}\nnamespace of_{1} {{\n{2}\n}}\n#undef tenon_kernel\n", heading, name,
                     source.text);
}

}  // namespace

CompileOptions options_for(Stage stage, CompileOptions options) {
  if (stage != Stage::cuda && stage != Stage::glsl && stage != Stage::spirv && stage != Stage::spirv_text) {
    if ((stage == Stage::llvm || stage == Stage::assembly) && backend_of(options).gpu != nullptr)
      fail("the {} back end does not go through LLVM; emit cuda, glsl or spirv", options.backend);
    return options;
  }
  const char* owner = stage == Stage::cuda ? "cuda" : "vulkan";
  if (options.backend != "cpu" && options.backend != owner)
    fail("this format comes from the {} back end, not from {}", owner, options.backend);
  options.backend = owner;
  return options;
}

std::string gpu_text(const Compilation& compilation, const CompileOptions& options, Stage stage) {
  const gpu::Device traits = backend_of(options).gpu->find_target(options.target).traits;
  std::vector<std::string> parts;
  for (const Call* call : distinct_calls(compilation))
    parts.push_back(kernel_text(call->unit, kernel_name(parts.size()), traits, stage));
  if (stage != Stage::spirv && stage != Stage::spirv_text) return join(parts, "\n");
  if (parts.empty()) fail("the model has no kernel for the GPU, and a module of SPIR-V needs one");
  const std::string module = vulkan::link_spirv(parts);
  return stage == Stage::spirv ? module : vulkan::disassemble(module);
}

}  // namespace tenon
