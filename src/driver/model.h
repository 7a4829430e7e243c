// A compiled model.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "driver/options.h"
#include "driver/summary.h"
#include "ir/graph.h"

namespace tenon {

/// An input or an output of a model.
struct Port {
  std::string name;
  Type type;
  bool has_default = false;
};

/// What compiling has cost so far.
struct Stats {
  int kernels = 0;   ///< Distinct kernels.
  int compiled = 0;  ///< Kernels that went through the code generator.
  int fallback_nodes = 0;
  double compile_seconds = 0;
};

/// When one step of a run began and ended, in seconds from the run's start.
struct StepTime {
  double start = 0;
  double end = 0;
};

/// Native code and weights, which serve every size of input. It reads its file again only to compile for a run that
/// replaces an input's default, or in which sizes with different names broadcast because one is 1.
class Model {
 public:
  /// Compiles `graph` and loads its weights.
  Model(const Graph& graph, const CompileOptions& options);
  Model(Model&&) noexcept;
  ~Model();

  const std::vector<Port>& inputs() const;
  const std::vector<Port>& outputs() const;
  Stats stats() const;
  const PlanSummary& plan() const;
  /// The threads that a run uses.
  int threads() const;

  /// The outputs, in order and in memory of their own, for inputs of exactly the model's element types.
  /// Several threads may call at once. Bad input throws an `Error` and leaves the model usable.
  /// `profile`, if given, receives the time of each step of `plan()`.
  std::vector<Tensor> run(std::span<const NamedTensor> feeds, std::vector<StepTime>* profile = nullptr) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// The plan that `graph` would get, without generating machine code or loading weights.
PlanSummary plan_model(const Graph& graph, const CompileOptions& options);

/// The stages of compilation that can be shown as text.
enum class Stage : uint8_t { ir, kernel, llvm, assembly, dot, svg };

/// The optimised graph; each distinct kernel in the kernel IR, as LLVM IR or as assembly; or a drawing of the plan.
std::string emit_text(const Graph& graph, const CompileOptions& options, Stage stage);

}  // namespace tenon
