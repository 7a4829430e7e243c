// One traced run, gone over again by the interpreter.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "driver/compare/comparison.h"
#include "driver/trace.h"

namespace tenon {

/// The interpreter makes two passes. One gives what is expected. The other goes on from each value that compiled code
/// stored, which tells a kernel's own error from what it inherits.
class Replay {
 public:
  using Values = std::map<NodeId, Tensor>;

  /// Against the interpreter's own run, which starts from `inputs`.
  Replay(const Trace& trace, const std::vector<Tensor>& inputs, const Tolerance& tolerance, int threads);
  /// Against `saved`, whose values are called `names`.
  Replay(const Trace& trace, Values saved, const std::map<NodeId, std::string>& names, const Tolerance& tolerance,
         int threads);

  const Trace& trace() const { return trace_; }
  const Values& expected() const { return expected_; }
  const NonFiniteValues& non_finite() const { return non_finite_; }
  /// Each node that has an expected value.
  const std::map<NodeId, ComparedValue>& compared() const { return compared_; }

  Site site_of(NodeId id) const;
  /// The first of those nodes that is outside the tolerance. To narrow a fused kernel down, it compiles with `options`.
  std::optional<Difference> first_difference(const CompileOptions& options) const;

  /// The comparison, as a model by itself, of the block that was taken, if `id` is a result of a branch.
  std::optional<Comparison> look_inside(NodeId id, const CompileOptions& options) const;

 private:
  /// What is found at the nodes that `wanted` has when the interpreter goes on from each of `pins`. It fills the last
  /// two if they are given.
  Values interpret_from(const Values& pins, const Values& wanted, NonFiniteValues* non_finite = nullptr,
                        SymbolValues* symbols = nullptr) const;
  void measure(const Values& from_compiled, const Values& from_saved);
  /// The last node for each of the model's between `pins` and `id`, without those that depend on no input.
  std::vector<NodeId> stretch_to(NodeId id, const Values& pins) const;
  void narrow(NodeId id, const CompileOptions& options, Difference& difference) const;

  const Trace& trace_;
  const Graph& graph_;
  Tolerance tolerance_;
  bool is_against_saved_;
  std::map<NodeId, std::string> names_;
  Values expected_;
  NonFiniteValues non_finite_;
  std::map<NodeId, ComparedValue> compared_;
  std::map<NodeId, Deviation> compiled_errors_;  ///< Of each stored value, from the same operands.
};

}  // namespace tenon
