// Vulkan's loader, which is opened at run time, and one device with a queue for computing.
#pragma once

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include <string>

#include "driver/device/gpu.h"

namespace tenon::vulkan {

#define TENON_VULKAN_FUNCTIONS(F)             \
  F(vkDestroyInstance)                        \
  F(vkEnumeratePhysicalDevices)               \
  F(vkGetPhysicalDeviceProperties)            \
  F(vkGetPhysicalDeviceProperties2)           \
  F(vkGetPhysicalDeviceFeatures2)             \
  F(vkGetPhysicalDeviceMemoryProperties)      \
  F(vkGetPhysicalDeviceQueueFamilyProperties) \
  F(vkCreateDevice)                           \
  F(vkGetDeviceQueue)                         \
  F(vkCreateBuffer)                           \
  F(vkDestroyBuffer)                          \
  F(vkGetBufferMemoryRequirements)            \
  F(vkGetBufferDeviceAddress)                 \
  F(vkAllocateMemory)                         \
  F(vkFreeMemory)                             \
  F(vkBindBufferMemory)                       \
  F(vkMapMemory)                              \
  F(vkCreateShaderModule)                     \
  F(vkDestroyShaderModule)                    \
  F(vkCreatePipelineLayout)                   \
  F(vkCreateComputePipelines)                 \
  F(vkDestroyPipeline)                        \
  F(vkCreateCommandPool)                      \
  F(vkAllocateCommandBuffers)                 \
  F(vkBeginCommandBuffer)                     \
  F(vkEndCommandBuffer)                       \
  F(vkCmdBindPipeline)                        \
  F(vkCmdPushConstants)                       \
  F(vkCmdDispatch)                            \
  F(vkCmdCopyBuffer)                          \
  F(vkCmdFillBuffer)                          \
  F(vkCmdPipelineBarrier)                     \
  F(vkQueueSubmit)                            \
  F(vkQueueWaitIdle)

/// Once it has a device, it lasts as long as the process.
struct Context {
#define TENON_VULKAN_FIELD(name) PFN_##name name = nullptr;
  TENON_VULKAN_FUNCTIONS(TENON_VULKAN_FIELD)
#undef TENON_VULKAN_FIELD

  VkDevice device = VK_NULL_HANDLE;
  VkQueue queue = VK_NULL_HANDLE;
  uint32_t queue_family = 0;
  VkPhysicalDeviceMemoryProperties memory{};
  int64_t largest_allocation = 0;
  std::string driver;
  GpuTarget target;
};

/// Opens the device, or throws an `Error` that says what is missing.
Context open_context();

/// Throws an `Error` that says that Vulkan could not do `what`, unless the result is success.
void check(VkResult result, const char* what);

}  // namespace tenon::vulkan
