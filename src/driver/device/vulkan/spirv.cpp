// GLSL to SPIR-V, through glslang.
#include <glslang/Public/ResourceLimits.h>
#include <glslang/Public/ShaderLang.h>
#include <glslang/SPIRV/GlslangToSpv.h>

#include <cstring>
#include <spirv-tools/libspirv.hpp>
#include <spirv-tools/linker.hpp>

#include "driver/device/vulkan.h"
#include "support/error.h"

namespace tenon::vulkan {
namespace {

using Words = std::vector<uint32_t>;

constexpr int kGlslVersion = 450;
constexpr spv_target_env kEnvironment = SPV_ENV_VULKAN_1_2;

std::string bytes_in(const Words& words) {
  return {reinterpret_cast<const char*>(words.data()), words.size() * sizeof(uint32_t)};
}

Words words_in(const std::string& bytes) {
  Words words(bytes.size() / sizeof(uint32_t));
  std::memcpy(words.data(), bytes.data(), words.size() * sizeof(uint32_t));
  return words;
}

/// glslang gives the size of a workgroup for the entry point, and again for the whole module, which would win.
Words without_module_workgroup_size(const Words& words) {
  constexpr size_t kHeaderWords = 5;
  constexpr uint32_t kDecorateWithOneWord = 4 << 16 | 71;
  constexpr uint32_t kBuiltIn = 11;
  constexpr uint32_t kWorkgroupSize = 25;
  Words kept(words.begin(), words.begin() + kHeaderWords);
  for (const uint32_t* next = words.data() + kHeaderWords; next != words.data() + words.size(); next += *next >> 16) {
    if (next[0] != kDecorateWithOneWord || next[2] != kBuiltIn || next[3] != kWorkgroupSize)
      kept.insert(kept.end(), next, next + (*next >> 16));
  }
  return kept;
}

}  // namespace

std::string compiler_version() {
  const glslang::Version version = glslang::GetVersion();
  return fmt::format("glslang {}.{}.{}", version.major, version.minor, version.patch);
}

std::string compile_glsl(const std::string& source, const std::string& entry) {
  static const bool kIsReady = glslang::InitializeProcess();
  expect(kIsReady, "glslang starts");
  const auto rules = static_cast<EShMessages>(EShMsgSpvRules | EShMsgVulkanRules);
  const char* text = source.c_str();
  glslang::TShader shader(EShLangCompute);
  shader.setStrings(&text, 1);
  shader.setEntryPoint(entry.c_str());
  shader.setSourceEntryPoint("main");
  shader.setEnvInput(glslang::EShSourceGlsl, EShLangCompute, glslang::EShClientVulkan, 100);
  shader.setEnvClient(glslang::EShClientVulkan, glslang::EShTargetVulkan_1_2);
  shader.setEnvTarget(glslang::EShTargetSpv, glslang::EShTargetSpv_1_5);
  if (!shader.parse(GetDefaultResources(), kGlslVersion, false, rules))
    unreachable(fmt::format("glslang refuses a kernel:\n{}", shader.getInfoLog()));
  glslang::TProgram program;
  program.addShader(&shader);
  if (!program.link(rules)) unreachable(fmt::format("glslang refuses a kernel:\n{}", program.getInfoLog()));
  Words words;
  glslang::GlslangToSpv(*program.getIntermediate(EShLangCompute), words);
  return bytes_in(words);
}

std::string link_spirv(std::span<const std::string> modules) {
  std::vector<Words> parts;
  for (const std::string& module : modules) parts.push_back(without_module_workgroup_size(words_in(module)));
  std::string complaint;
  spvtools::Context context(kEnvironment);
  context.SetMessageConsumer(
      [&](spv_message_level_t, const char*, const spv_position_t&, const char* text) { complaint = text; });
  Words linked;
  if (spvtools::Link(context, parts, &linked) != SPV_SUCCESS) fail("the kernels do not fit one module: {}", complaint);
  return bytes_in(linked);
}

std::string disassemble(const std::string& module) {
  std::string text;
  const uint32_t options = SPV_BINARY_TO_TEXT_OPTION_INDENT | SPV_BINARY_TO_TEXT_OPTION_FRIENDLY_NAMES;
  expect(spvtools::SpirvTools(kEnvironment).Disassemble(words_in(module), &text, options), "a module is well formed");
  return text;
}

}  // namespace tenon::vulkan
