// A GPU that this process has opened, and the two ways of reaching one.
#pragma once

#include <memory>
#include <string>

#include "backend/gpu/generators.h"
#include "ir/tensor.h"
#include "runtime/device.h"

namespace tenon {

/// What kernels are generated for.
struct GpuTarget {
  std::string name;  ///< Such as "sm_90", or on Vulkan the device's.
  gpu::Device traits;
};

/// Memory of a GPU, which goes back when the last copy does. The host must not follow the pointer.
using GpuMemory = std::shared_ptr<char>;

/// It lasts as long as the process. Several threads may call at once, and whatever fails throws an `Error`.
class Gpu {
 public:
  Gpu(runtime::Device& device, std::string name, GpuTarget target, int64_t memory_bytes);
  Gpu(const Gpu&) = delete;
  Gpu& operator=(const Gpu&) = delete;
  ~Gpu();

  runtime::Device& device() const { return device_; }
  const std::string& name() const { return name_; }
  const GpuTarget& target() const { return target_; }
  int64_t memory_bytes() const { return memory_bytes_; }

  GpuMemory allocate(int64_t bytes) const;
  /// The same for memory that is soon asked for again, such as a run's output. Some is kept for that.
  GpuMemory borrow(int64_t bytes) const;
  void clear(char* address, int64_t bytes) const;
  void copy(void* to, const void* from, int64_t bytes, runtime::Direction direction) const;
  void wait() const;
  /// A kernel, which is unloaded when the last copy goes.
  std::shared_ptr<runtime::DeviceKernel> load(const runtime::DeviceCode& code) const;

  /// A tensor on the host with the values of one whose data is the device's.
  Tensor download(const Tensor& tensor) const;

 private:
  struct Spares;

  runtime::Device& device_;
  std::string name_;
  GpuTarget target_;
  int64_t memory_bytes_;
  std::unique_ptr<Spares> spares_;
};

/// What CUDA and Vulkan do differently. Each function throws an `Error` that says how to get what it lacks.
struct GpuInterface {
  const Gpu& (*open)();
  /// The target of this name. "native" is the machine's GPU, or a common one if it has none.
  GpuTarget (*find_target)(const std::string& name);
  /// The compiler's name and version.
  std::string (*compiler)();
  /// The code that a device loads.
  std::string (*compile)(const std::string& source, const gpu::Device& traits);
};

extern const GpuInterface kCuda;
extern const GpuInterface kVulkan;

/// The names that `kCuda.find_target` takes beside "native".
std::vector<std::string> cuda_target_names();

}  // namespace tenon
