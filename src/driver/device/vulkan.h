// Vulkan and SPIR-V. In a build without their libraries, each of these throws an `Error` that says so.
#pragma once

#include <span>
#include <string>

#include "driver/device/gpu.h"

namespace tenon::vulkan {

/// The device that `TENON_VULKAN_DEVICE` numbers, or else the best that has what the kernels need.
std::unique_ptr<Gpu> open_gpu();

/// The name and version of GLSL's compiler.
std::string compiler_version();
/// The SPIR-V of a compute shader, whose `main` is called `entry`.
std::string compile_glsl(const std::string& source, const std::string& entry);
/// One module with the entry points of all, whose names must differ.
std::string link_spirv(std::span<const std::string> modules);
/// A module in SPIR-V's text form.
std::string disassemble(const std::string& module);

}  // namespace tenon::vulkan
