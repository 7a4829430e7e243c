#include "driver/device/vulkan/context.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <vector>

#include "support/error.h"

namespace tenon::vulkan {
namespace {

constexpr const char* kAdvice =
    "install your GPU's Vulkan driver, or on Debian run: sudo apt-get install libvulkan1 mesa-vulkan-drivers";

/// The features of a device, as a chain.
struct Features {
  Features() = default;
  Features(const Features&) = delete;
  Features& operator=(const Features&) = delete;
  ~Features() = default;

  VkPhysicalDeviceVulkan12Features of_1_2{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
  VkPhysicalDeviceVulkan11Features of_1_1{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES, &of_1_2};
  VkPhysicalDeviceFeatures2 first{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, &of_1_1};
};

VkInstance open_instance(Context& context) {
  void* loader = dlopen("libvulkan.so.1", RTLD_NOW | RTLD_LOCAL);
  if (loader == nullptr) fail("Vulkan's loader, libvulkan.so.1, was not found; {}", kAdvice);
  const auto find = reinterpret_cast<PFN_vkGetInstanceProcAddr>(dlsym(loader, "vkGetInstanceProcAddr"));
  if (find == nullptr) fail("libvulkan.so.1 is not Vulkan's loader; {}", kAdvice);
  const VkApplicationInfo application{
      .sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .pEngineName = "Tenon", .apiVersion = VK_API_VERSION_1_3};
  const VkInstanceCreateInfo creation{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                      .pApplicationInfo = &application};
  VkInstance instance = VK_NULL_HANDLE;
  if (reinterpret_cast<PFN_vkCreateInstance>(find(nullptr, "vkCreateInstance"))(&creation, nullptr, &instance) !=
      VK_SUCCESS)
    fail("Vulkan has no driver that starts; {}", kAdvice);
#define TENON_VULKAN_FIND(name)                                       \
  context.name = reinterpret_cast<PFN_##name>(find(instance, #name)); \
  if (context.name == nullptr) fail("Vulkan's loader is too old: it lacks " #name);
  TENON_VULKAN_FUNCTIONS(TENON_VULKAN_FIND)
#undef TENON_VULKAN_FIND
  return instance;
}

VkPhysicalDeviceProperties properties_of(const Context& context, VkPhysicalDevice device) {
  VkPhysicalDeviceProperties properties;
  context.vkGetPhysicalDeviceProperties(device, &properties);
  return properties;
}

std::optional<uint32_t> compute_family(const Context& context, VkPhysicalDevice device) {
  uint32_t count = 0;
  context.vkGetPhysicalDeviceQueueFamilyProperties(device, &count, nullptr);
  std::vector<VkQueueFamilyProperties> families(count);
  context.vkGetPhysicalDeviceQueueFamilyProperties(device, &count, families.data());
  for (uint32_t family = 0; family < count; ++family) {
    if ((families[family].queueFlags & VK_QUEUE_COMPUTE_BIT) != 0) return family;
  }
  return std::nullopt;
}

/// The first thing that kernels need and the device lacks, or null.
const char* lack_of(const Context& context, VkPhysicalDevice device) {
  if (properties_of(context, device).apiVersion < VK_API_VERSION_1_2) return "Vulkan 1.2";
  Features features;
  context.vkGetPhysicalDeviceFeatures2(device, &features.first);
  if (features.of_1_2.bufferDeviceAddress == VK_FALSE) return "bufferDeviceAddress";
  if (features.first.features.shaderInt64 == VK_FALSE) return "shaderInt64";
  if (features.of_1_2.storageBuffer8BitAccess == VK_FALSE) return "storageBuffer8BitAccess";
  if (features.of_1_1.storageBuffer16BitAccess == VK_FALSE) return "storageBuffer16BitAccess";
  return compute_family(context, device) ? nullptr : "a queue for computing";
}

VkPhysicalDevice choose_device(const Context& context, VkInstance instance) {
  uint32_t count = 0;
  if (context.vkEnumeratePhysicalDevices(instance, &count, nullptr) != VK_SUCCESS || count == 0)
    fail("Vulkan finds no device; {}", kAdvice);
  std::vector<VkPhysicalDevice> devices(count);
  check(context.vkEnumeratePhysicalDevices(instance, &count, devices.data()), "list its devices");
  if (const char* chosen = std::getenv("TENON_VULKAN_DEVICE"); chosen != nullptr && *chosen != '\0') {
    char* end = nullptr;
    const uint64_t number = std::strtoull(chosen, &end, 10);
    if (*end != '\0' || number >= count)
      fail("TENON_VULKAN_DEVICE must be from 0 to {}, but is '{}'", count - 1, chosen);
    devices = {devices[number]};
  }
  const auto best = std::ranges::min(devices, {}, [&](VkPhysicalDevice device) {
    const VkPhysicalDeviceType type = properties_of(context, device).deviceType;
    return std::tuple(lack_of(context, device) != nullptr, type != VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU,
                      type == VK_PHYSICAL_DEVICE_TYPE_CPU);
  });
  if (const char* lack = lack_of(context, best))
    fail("the Vulkan device {} lacks {}; {}", properties_of(context, best).deviceName, lack, kAdvice);
  return best;
}

void describe_device(Context& context, VkPhysicalDevice device, const Features& features) {
  VkPhysicalDeviceVulkan13Properties of_1_3{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_PROPERTIES};
  // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): the driver fills it in.
  VkPhysicalDeviceVulkan12Properties of_1_2{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES};
  VkPhysicalDeviceVulkan11Properties of_1_1{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES, &of_1_2};
  VkPhysicalDeviceProperties2 first{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &of_1_1};
  if (properties_of(context, device).apiVersion >= VK_API_VERSION_1_3) of_1_2.pNext = &of_1_3;
  context.vkGetPhysicalDeviceProperties2(device, &first);
  context.vkGetPhysicalDeviceMemoryProperties(device, &context.memory);

  const VkPhysicalDeviceLimits& limits = first.properties.limits;
  const bool can_shuffle = of_1_3.minSubgroupSize == of_1_1.subgroupSize &&
                           of_1_3.maxSubgroupSize == of_1_1.subgroupSize &&
                           (of_1_1.subgroupSupportedOperations & VK_SUBGROUP_FEATURE_SHUFFLE_BIT) != 0 &&
                           (of_1_1.subgroupSupportedStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0;
  // Vulkan does not tell how many workgroups run at once.
  const VkPhysicalDeviceType type = first.properties.deviceType;
  context.target = {first.properties.deviceName,
                    {.dialect = gpu::Dialect::glsl,
                     .multiprocessors = type == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU ? 96
                                        : type == VK_PHYSICAL_DEVICE_TYPE_CPU        ? 4
                                                                                     : 16,
                     .most_threads = static_cast<int>(
                         std::min({limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0], 1024U})),
                     .shared_bytes = limits.maxComputeSharedMemorySize,
                     .subgroup_size = can_shuffle ? static_cast<int>(of_1_1.subgroupSize) : 1,
                     .has_f64 = features.first.features.shaderFloat64 != VK_FALSE,
                     .fuses_fma = of_1_2.driverID != VK_DRIVER_ID_MESA_LLVMPIPE}};
  context.largest_allocation = static_cast<int64_t>(std::min<uint64_t>(of_1_1.maxMemoryAllocationSize, INT64_MAX / 2));
  context.driver = of_1_2.driverInfo;
}

void create_device(Context& context, VkPhysicalDevice device) {
  Features has;
  context.vkGetPhysicalDeviceFeatures2(device, &has.first);
  describe_device(context, device, has);
  Features wanted;
  wanted.first.features = {.shaderFloat64 = has.first.features.shaderFloat64,
                           .shaderInt64 = VK_TRUE,
                           .shaderInt16 = has.first.features.shaderInt16};
  wanted.of_1_1.storageBuffer16BitAccess = VK_TRUE;
  wanted.of_1_2.storageBuffer8BitAccess = VK_TRUE;
  wanted.of_1_2.bufferDeviceAddress = VK_TRUE;
  wanted.of_1_2.shaderInt8 = has.of_1_2.shaderInt8;
  wanted.of_1_2.shaderFloat16 = has.of_1_2.shaderFloat16;
  wanted.of_1_2.shaderSubgroupExtendedTypes = has.of_1_2.shaderSubgroupExtendedTypes;

  context.queue_family = compute_family(context, device).value();
  const float priority = 1;
  const VkDeviceQueueCreateInfo queue{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                      .queueFamilyIndex = context.queue_family,
                                      .queueCount = 1,
                                      .pQueuePriorities = &priority};
  const VkDeviceCreateInfo creation{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                    .pNext = &wanted.first,
                                    .queueCreateInfoCount = 1,
                                    .pQueueCreateInfos = &queue};
  check(context.vkCreateDevice(device, &creation, nullptr, &context.device), "open the device");
  context.vkGetDeviceQueue(context.device, context.queue_family, 0, &context.queue);
}

}  // namespace

Context open_context() {
  Context context;
  VkInstance instance = open_instance(context);
  try {
    create_device(context, choose_device(context, instance));
  } catch (const Error&) {
    context.vkDestroyInstance(instance, nullptr);
    throw;
  }
  return context;
}

void check(VkResult result, const char* what) {
  switch (result) {
    case VK_SUCCESS: return;
    case VK_ERROR_OUT_OF_HOST_MEMORY: fail("Vulkan could not {}: out of memory", what);
    case VK_ERROR_OUT_OF_DEVICE_MEMORY: fail("Vulkan could not {}: the GPU is out of memory", what);
    case VK_ERROR_DEVICE_LOST: fail("Vulkan could not {}: the device was lost", what);
    default: fail("Vulkan could not {} (error {})", what, static_cast<int>(result));
  }
}

}  // namespace tenon::vulkan
