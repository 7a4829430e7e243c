// A Vulkan device's buffers, which the runtime knows by their addresses.
#pragma once

#include <map>

#include "driver/device/vulkan/context.h"

namespace tenon::vulkan {

/// A place in a buffer, as commands name it.
struct Place {
  VkBuffer buffer = VK_NULL_HANDLE;
  VkDeviceSize offset = 0;
};

/// Whether the host can reach a buffer.
enum class Reach : uint8_t { device, host };

class Memory {
 public:
  explicit Memory(const Context& context) : context_(context) {}

  /// The address of a new buffer, or null if there is no room.
  char* allocate(int64_t bytes, Reach reach);
  /// Destroys a buffer that no command needs.
  void release(char* address);

  /// Where an address in some buffer lies.
  Place find(const void* address) const;
  /// Where the host sees a buffer that it can reach.
  char* map(char* address) const;

 private:
  struct Allocation {
    VkBuffer buffer = VK_NULL_HANDLE;
    VkDeviceMemory memory = VK_NULL_HANDLE;
  };

  uint32_t choose_type(uint32_t allowed, Reach reach) const;
  bool bind_memory(Allocation& allocation, Reach reach) const;
  void destroy(const Allocation& allocation) const;

  const Context& context_;
  std::map<uintptr_t, Allocation> allocations_;
};

}  // namespace tenon::vulkan
