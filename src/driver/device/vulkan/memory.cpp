#include "driver/device/vulkan/memory.h"

#include <bit>

#include "support/error.h"

namespace tenon::vulkan {

uint32_t Memory::choose_type(uint32_t allowed, Reach reach) const {
  const VkMemoryPropertyFlags needed =
      reach == Reach::host ? VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT : 0;
  const VkMemoryPropertyFlags wished =
      reach == Reach::host ? VK_MEMORY_PROPERTY_HOST_CACHED_BIT : VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
  for (const VkMemoryPropertyFlags flags : {needed | wished, needed}) {
    for (uint32_t type = 0; type < context_.memory.memoryTypeCount; ++type) {
      if ((allowed >> type & 1) != 0 && (context_.memory.memoryTypes[type].propertyFlags & flags) == flags) return type;
    }
  }
  fail("the Vulkan device has no memory for buffers");
}

bool Memory::bind_memory(Allocation& allocation, Reach reach) const {
  VkMemoryRequirements needs;
  context_.vkGetBufferMemoryRequirements(context_.device, allocation.buffer, &needs);
  const VkMemoryAllocateFlagsInfo flags{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                        .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
  const VkMemoryAllocateInfo request{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &flags, needs.size,
                                     choose_type(needs.memoryTypeBits, reach)};
  VkDeviceMemory memory = VK_NULL_HANDLE;
  if (context_.vkAllocateMemory(context_.device, &request, nullptr, &memory) != VK_SUCCESS) return false;
  allocation.memory = memory;
  return context_.vkBindBufferMemory(context_.device, allocation.buffer, memory, 0) == VK_SUCCESS;
}

char* Memory::allocate(int64_t bytes, Reach reach) {
  if (bytes > context_.largest_allocation - runtime::kDeviceSlack) return nullptr;
  const VkBufferCreateInfo creation{.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                                    .size = static_cast<VkDeviceSize>(bytes + runtime::kDeviceSlack),
                                    .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                             VK_BUFFER_USAGE_TRANSFER_DST_BIT |
                                             VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT};
  Allocation allocation;
  if (context_.vkCreateBuffer(context_.device, &creation, nullptr, &allocation.buffer) != VK_SUCCESS) return nullptr;
  if (!bind_memory(allocation, reach)) {
    destroy(allocation);
    return nullptr;
  }
  const VkBufferDeviceAddressInfo question{.sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO,
                                           .buffer = allocation.buffer};
  const VkDeviceAddress address = context_.vkGetBufferDeviceAddress(context_.device, &question);
  allocations_[address] = allocation;
  return std::bit_cast<char*>(address);
}

void Memory::destroy(const Allocation& allocation) const {
  context_.vkDestroyBuffer(context_.device, allocation.buffer, nullptr);
  context_.vkFreeMemory(context_.device, allocation.memory, nullptr);
}

void Memory::release(char* address) { destroy(allocations_.extract(reinterpret_cast<uintptr_t>(address)).mapped()); }

Place Memory::find(const void* address) const {
  const auto number = reinterpret_cast<uintptr_t>(address);
  const auto after = allocations_.upper_bound(number);
  expect(after != allocations_.begin(), "an address lies in a buffer");
  return {std::prev(after)->second.buffer, number - std::prev(after)->first};
}

char* Memory::map(char* address) const {
  void* data = nullptr;
  check(context_.vkMapMemory(context_.device, allocations_.at(reinterpret_cast<uintptr_t>(address)).memory, 0,
                             VK_WHOLE_SIZE, 0, &data),
        "map memory");
  return static_cast<char*>(data);
}

}  // namespace tenon::vulkan
