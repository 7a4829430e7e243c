// The kernels of a plan for one shape of its inputs: the same units with their sizes filled in, on the same buffers.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "driver/kernel_code.h"
#include "runtime/executor.h"

namespace tenon {

/// All that variants are made from. It holds no weight.
struct VariantSource {
  /// One launch of the plan.
  struct Launch {
    int32_t kernel = kNoKernel;
    Shape parameters;
  };
  /// One of the plan's kernels.
  struct Kernel {
    Unit unit;
    std::vector<NodeId> faults;
  };

  Target target;
  CacheSettings cache;
  int threads = 1;
  std::vector<Launch> launches;
  std::vector<Kernel> kernels;
};

/// Code that can stand in for some launches, and gives the same bits.
class Variant {
 public:
  /// A variant without code, for the runs in which the inputs' symbols have `values`.
  Variant(std::shared_ptr<const VariantSource> source, const SymbolValues& values);

  /// Compiles one more kernel, and tells whether any is left.
  bool compile_next();

  /// For each kernel, the launches that it serves.
  std::vector<std::vector<int32_t>> launches() const;
  /// Keeps those of the kernels for which `kept` holds.
  void keep(const std::vector<bool>& kept);
  int kernel_count() const { return static_cast<int>(kernels_.size()); }
  /// What a run is given.
  runtime::Substitutes substitutes() const { return {substitutes_.data(), scratch_bytes_}; }

 private:
  struct Kernel {
    int32_t original;
    Shape parameters;  ///< All are constants.
    std::vector<int32_t> launches;
    std::unique_ptr<cpu::LoadedCode> code;
  };

  bool compile(Kernel& kernel);

  std::shared_ptr<const VariantSource> source_;
  std::vector<Kernel> pending_;
  std::vector<Kernel> kernels_;
  std::vector<runtime::Substitute> substitutes_;
  int64_t scratch_bytes_ = 0;
};

}  // namespace tenon
