// Linking object code into this process.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "runtime/plan_format.h"

namespace tenon::cpu {

/// An object file and the name of the kernel in it.
struct ObjectCode {
  std::string name;
  std::string bytes;  ///< Empty if an earlier object holds the kernel.
};

/// Executable kernels, for as long as the object lives.
class LoadedCode {
 public:
  explicit LoadedCode(const std::vector<ObjectCode>& objects);
  ~LoadedCode();

  /// The kernels, in the order of their objects.
  const std::vector<runtime::KernelFunction>& kernels() const { return kernels_; }

 private:
  struct Linker;
  std::unique_ptr<Linker> linker_;
  std::vector<runtime::KernelFunction> kernels_;
};

}  // namespace tenon::cpu
