// All that a library holds of its model: plans, machine code and weights.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "driver/library/build.h"
#include "driver/library/description.h"
#include "ir/target.h"

namespace tenon::library {

/// A plan, and for each of its kernels the position of its object file.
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

/// The weights of all the plans, in which equal tensors lie once.
class WeightPool {
 public:
  /// The offset at which these bytes lie.
  int64_t add(std::string_view bytes);
  /// Makes room for that many bytes in all, so that adding does not copy.
  void reserve(int64_t bytes) { bytes_.reserve(bytes); }
  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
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
  WeightPool weights;
};

/// The name of a kernel in the library whose C names start with `prefix`.
std::string kernel_symbol(const std::string& prefix, size_t position);

/// Compiles `graph` for each of the targets. Throws an `Error` that names any node which needs Tenon at run time.
Contents compile_contents(const Graph& graph, const CompileOptions& options, const std::vector<Target>& targets,
                          Runs runs, const std::string& prefix);

/// Adds the model's state, and its first values as weights.
void add_state(Contents& contents, const Blueprint& model);

}  // namespace tenon::library
