// The runtime's `Device` on Vulkan. Commands gather in one buffer, which is submitted when the host must wait.
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <mutex>

#include "driver/device/vulkan.h"
#include "driver/device/vulkan/memory.h"
#include "support/error.h"

namespace tenon::vulkan {
namespace {

using runtime::Message;

constexpr int64_t kStagingBytes = 16 << 20;
/// Every device allows this many workgroups along an axis.
constexpr int64_t kMostGroups = 65535;
/// A loop that never asks for a value would otherwise gather commands without end.
constexpr int kMostCommands = 4096;

class Queue final : public runtime::Device {
 public:
  Queue();

  const Context& context() const { return context_; }

 private:
  /// Calls `action` with the queue to itself. No exception may pass through the runtime.
  template <typename Action>
  static bool attempt(runtime::Device* device, Message* message, const Action& action) {
    auto& self = *static_cast<Queue*>(device);
    try {
      if (getpid() != self.process_) fail("Vulkan cannot be used in a process that was forked after its first use");
      const std::scoped_lock lock(self.mutex_);
      action(self);
      return true;
    } catch (const std::exception& error) {
      return message != nullptr && runtime::tenon_report(message, runtime::kDeviceFailed, error.what());
    }
  }

  static runtime::Device functions();

  char* allocate_or_fail(int64_t bytes, Reach reach) {
    char* address = memory_.allocate(bytes, reach);
    if (address != nullptr) return address;
    Message message;
    runtime::tenon_report_device_memory(&message, bytes);
    throw Error(message.text);
  }

  /// The buffer for one more command, which will see all that earlier ones did.
  VkCommandBuffer next_command() {
    if (command_count_++ == 0) {
      const VkCommandBufferBeginInfo begin{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                           .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
      check(context_.vkBeginCommandBuffer(commands_, &begin), "record commands");
    }
    add_barrier(kStages, VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT);
    return commands_;
  }

  void add_barrier(VkPipelineStageFlags stages, VkAccessFlags access) const {
    const VkMemoryBarrier barrier{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, VK_ACCESS_MEMORY_WRITE_BIT, access};
    context_.vkCmdPipelineBarrier(commands_, kStages, stages, 0, 1, &barrier, 0, nullptr, 0, nullptr);
  }

  void finish() {
    staged_bytes_ = 0;
    if (std::exchange(command_count_, 0) == 0) return;
    add_barrier(VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT);
    check(context_.vkEndCommandBuffer(commands_), "record commands");
    const VkSubmitInfo submission{
        .sType = VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &commands_};
    check(context_.vkQueueSubmit(context_.queue, 1, &submission, VK_NULL_HANDLE), "start a run");
    check(context_.vkQueueWaitIdle(context_.queue), "finish a run");
  }

  void copy_within(const void* to, const void* from, int64_t bytes) {
    const Place source = memory_.find(from);
    const Place destination = memory_.find(to);
    const VkBufferCopy region{source.offset, destination.offset, static_cast<VkDeviceSize>(bytes)};
    context_.vkCmdCopyBuffer(next_command(), source.buffer, destination.buffer, 1, &region);
  }

  void transfer(char* to, const char* from, int64_t bytes, runtime::Direction direction) {
    if (command_count_ > kMostCommands) finish();
    if (direction == runtime::kWithinDevice) return copy_within(to, from, bytes);
    for (int64_t done = 0; done < bytes; done += kStagingBytes) {
      const int64_t length = std::min(kStagingBytes, bytes - done);
      if (staged_bytes_ + length > kStagingBytes) finish();
      const int64_t offset = staged_bytes_;
      staged_bytes_ += length;
      if (direction == runtime::kToDevice) {
        std::memcpy(mapped_staging_ + offset, from + done, length);
        copy_within(to + done, staging_ + offset, length);
      } else {
        copy_within(staging_ + offset, from + done, length);
        finish();
        std::memcpy(to + done, mapped_staging_ + offset, length);
      }
    }
  }

  VkPipeline create_pipeline(const runtime::DeviceCode& code) const {
    std::vector<uint32_t> words(code.length / sizeof(uint32_t));
    std::memcpy(words.data(), code.bytes, code.length);
    const VkShaderModuleCreateInfo shader{.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                          .codeSize = static_cast<size_t>(code.length),
                                          .pCode = words.data()};
    VkComputePipelineCreateInfo creation{.sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
                                         .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                                                   .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                                                   .pName = "main"},
                                         .layout = layout_};
    check(context_.vkCreateShaderModule(context_.device, &shader, nullptr, &creation.stage.module), "load a kernel");
    VkPipeline pipeline = VK_NULL_HANDLE;
    const VkResult result =
        context_.vkCreateComputePipelines(context_.device, VK_NULL_HANDLE, 1, &creation, nullptr, &pipeline);
    context_.vkDestroyShaderModule(context_.device, creation.stage.module, nullptr);
    check(result, "compile a kernel");
    return pipeline;
  }

  /// Puts the launches' words on the device, each row at a multiple of 16 bytes, and gives their addresses.
  std::vector<const char*> send_arguments(const runtime::Batch& batch) {
    const auto most_bytes = static_cast<int64_t>((batch.word_count + batch.count) * sizeof(int64_t));
    if (most_bytes > argument_bytes_) {
      finish();
      char* smaller = std::exchange(arguments_, allocate_or_fail(2 * most_bytes, Reach::device));
      argument_bytes_ = 2 * most_bytes;
      if (smaller != nullptr) memory_.release(smaller);
    }
    std::vector<int64_t> words;
    std::vector<const char*> addresses;
    for (const runtime::DeviceLaunch& launch : std::span(batch.launches, batch.count)) {
      addresses.push_back(arguments_ + words.size() * sizeof(int64_t));
      words.insert(words.end(), batch.words + launch.first_word, batch.words + launch.first_word + launch.word_count);
      words.resize(words.size() + words.size() % 2);
    }
    transfer(arguments_, reinterpret_cast<const char*>(words.data()),
             static_cast<int64_t>(words.size() * sizeof(int64_t)), runtime::kToDevice);
    return addresses;
  }

  void dispatch(const runtime::Batch& batch) {
    const std::vector<const char*> addresses = send_arguments(batch);
    for (int64_t number = 0; number < batch.count; ++number) {
      const runtime::DeviceLaunch& launch = batch.launches[number];
      const int64_t rows = (launch.blocks + kMostGroups - 1) / kMostGroups;
      context_.vkCmdBindPipeline(next_command(), VK_PIPELINE_BIND_POINT_COMPUTE,
                                 reinterpret_cast<VkPipeline>(const_cast<runtime::DeviceKernel*>(launch.kernel)));
      context_.vkCmdPushConstants(commands_, layout_, VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof(VkDeviceAddress),
                                  static_cast<const void*>(&addresses[number]));
      context_.vkCmdDispatch(commands_, (launch.blocks + rows - 1) / rows, rows, 1);
    }
  }

  static constexpr VkPipelineStageFlags kStages = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;

  Context context_ = open_context();
  Memory memory_{context_};
  pid_t process_ = getpid();
  std::mutex mutex_;
  VkPipelineLayout layout_ = VK_NULL_HANDLE;
  VkCommandBuffer commands_ = VK_NULL_HANDLE;
  int command_count_ = 0;
  char* staging_ = allocate_or_fail(kStagingBytes, Reach::host);
  char* mapped_staging_ = memory_.map(staging_);
  int64_t staged_bytes_ = 0;
  char* arguments_ = nullptr;
  int64_t argument_bytes_ = 0;
};

Queue::Queue() : Device(functions()) {
  const VkPushConstantRange address{VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof(VkDeviceAddress)};
  const VkPipelineLayoutCreateInfo layout{.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                          .pushConstantRangeCount = 1,
                                          .pPushConstantRanges = &address};
  check(context_.vkCreatePipelineLayout(context_.device, &layout, nullptr, &layout_), "open the device");
  const VkCommandPoolCreateInfo pool{VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, nullptr,
                                     VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT, context_.queue_family};
  VkCommandBufferAllocateInfo buffer{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, .commandBufferCount = 1};
  check(context_.vkCreateCommandPool(context_.device, &pool, nullptr, &buffer.commandPool), "open the device");
  check(context_.vkAllocateCommandBuffers(context_.device, &buffer, &commands_), "open the device");
}

runtime::Device Queue::functions() {
  return {
      .allocate =
          [](Device* device, int64_t bytes, Message* message) {
            char* address = nullptr;
            if (attempt(device, message, [&](Queue& self) { address = self.memory_.allocate(bytes, Reach::device); }) &&
                address == nullptr)
              runtime::tenon_report_device_memory(message, bytes);
            return address;
          },
      .release =
          [](Device* device, char* address) {
            attempt(device, nullptr, [&](Queue& self) {
              self.finish();
              self.memory_.release(address);
            });
          },
      .clear =
          [](Device* device, char* address, int64_t bytes, Message* message) {
            return attempt(device, message, [&](Queue& self) {
              const Place place = self.memory_.find(address);
              self.context_.vkCmdFillBuffer(self.next_command(), place.buffer, place.offset, (bytes + 3) / 4 * 4, 0);
            });
          },
      .copy =
          [](Device* device, void* to, const void* from, int64_t bytes, runtime::Direction direction,
             Message* message) {
            return attempt(device, message, [&](Queue& self) {
              self.transfer(static_cast<char*>(to), static_cast<const char*>(from), bytes, direction);
            });
          },
      .load =
          [](Device* device, const runtime::DeviceCode* code, Message* message) {
            VkPipeline pipeline = VK_NULL_HANDLE;
            attempt(device, message, [&](const Queue& self) { pipeline = self.create_pipeline(*code); });
            return reinterpret_cast<runtime::DeviceKernel*>(pipeline);
          },
      .unload =
          [](Device* device, runtime::DeviceKernel* kernel) {
            attempt(device, nullptr, [&](Queue& self) {
              self.finish();
              self.context_.vkDestroyPipeline(self.context_.device, reinterpret_cast<VkPipeline>(kernel), nullptr);
            });
          },
      .launch = [](Device* device, const runtime::Batch* batch,
                   Message* message) { return attempt(device, message, [&](Queue& self) { self.dispatch(*batch); }); },
      .wait = [](Device* device,
                 Message* message) { return attempt(device, message, [](Queue& self) { self.finish(); }); }};
}

}  // namespace

std::unique_ptr<Gpu> open_gpu() {
  auto* queue = new Queue;
  const Context& context = queue->context();
  VkDeviceSize bytes = 0;
  for (const VkMemoryHeap& heap : std::span(context.memory.memoryHeaps, context.memory.memoryHeapCount)) {
    if ((heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) != 0) bytes = std::max(bytes, heap.size);
  }
  return std::make_unique<Gpu>(*queue, fmt::format("{}, driver {}", context.target.name, context.driver),
                               context.target, bytes);
}

}  // namespace tenon::vulkan
