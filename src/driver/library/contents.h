// All that a library holds of its model: plans, machine code and weights.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "driver/device/gpu_code.h"
#include "driver/library/build.h"
#include "driver/library/description.h"
#include "ir/tensor.h"

namespace tenon::library {

/// A plan, and for each of its kernels the position of its object file, or of its code for a GPU.
struct BuiltPlan {
  std::string bytes;
  std::vector<size_t> kernels;
};

/// The plans for one instruction set: that of the usual run, then perhaps one for any other.
struct TargetPlans {
  std::string target;
  std::vector<BuiltPlan> plans;
};

/// How the plans treat an input, as `BuiltInput` in c/built.h has it.
struct InputRule {
  bool usual_takes = true;
  bool general_takes = false;
  bool is_pinned = false;
  int64_t default_offset = 0;
  Extents default_shape;
};

/// Noise in place of a weight, as `SeededWeight` in c/built.h has it.
struct Noise {
  int64_t offset = 0;
  int64_t count = 0;
  DType dtype = DType::f32;
  uint64_t key = 0;
  double mean = 0;
  double reach = 0;
};

/// The weights of all the plans, in which equal tensors lie once.
class WeightPool {
 public:
  /// The offset at which these bytes lie.
  int64_t add(std::string_view bytes);
  /// The negative offset at which noise of the same mean and variance will stand in for a weight, if it is large and
  /// its numbers are finite floats.
  std::optional<int64_t> add_noise(const Tensor& weight, uint64_t seed);
  /// Makes room for that many bytes in all, so that adding does not copy.
  void reserve(int64_t bytes) { bytes_.reserve(bytes); }
  const std::string& bytes() const { return bytes_; }
  const std::vector<Noise>& noises() const { return noises_; }

 private:
  std::string bytes_;
  std::vector<Noise> noises_;
  std::map<std::string, int64_t> offsets_;  ///< By content.
};

/// A tensor that lasts between runs, and where it lies, as `StatePlace` in c/built.h has it.
struct StateRule {
  Port port;
  int64_t offset = 0;
  int64_t bytes = 0;
  int64_t start = -1;
};

struct Contents {
  Description description;  ///< As far as the model decides it.
  std::vector<InputRule> rules;
  std::vector<StateRule> states;
  int64_t state_bytes = 0;
  bool assumes_sizes = false;
  std::vector<TargetPlans> targets;
  std::vector<std::string> objects;  ///< Each defines the `kernel_symbol` of its position.
  std::vector<GpuKernel> gpu_kernels;
  WeightPool weights;
};

/// The name of a kernel in the library whose C names start with `prefix`.
std::string kernel_symbol(const std::string& prefix, size_t position);

/// Compiles `graph` for each of the targets. Throws an `Error` that names any node which needs Tenon at run time.
Contents compile_contents(const Graph& graph, const CompileOptions& options, const std::vector<std::string>& targets,
                          const BuildOptions& build, const std::string& prefix);

/// Adds the model's state, and its first values as weights.
void add_state(Contents& contents, const Blueprint& model);

}  // namespace tenon::library
