// A compiled model.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "driver/options.h"
#include "driver/run_options.h"
#include "driver/summary.h"
#include "ir/blueprint.h"

namespace tenon {

/// What compiling has cost so far.
struct Stats {
  int kernels = 0;   ///< Distinct kernels.
  int compiled = 0;  ///< Those that were not in the cache.
  int fallback_nodes = 0;
  double compile_seconds = 0;
  int specialized = 0;  ///< Kernels that hot shapes have got and kept. The other counts leave them out.
};

/// The value of a port of any kind: one tensor, those of a sequence, or nothing for an empty optional.
using Items = std::optional<std::vector<Tensor>>;

struct NamedItems {
  std::string name;
  Items items;
};

/// Native code and weights, which serve every size of input. It reads its file again only to compile a `jit` region, or
/// for a run that replaces an input's default, or in which sizes with different names broadcast because one is 1.
class Model {
 public:
  /// Compiles all that can be compiled before a run, and loads its weights; or opens a built library.
  Model(Blueprint blueprint, const CompileOptions& options);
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
  std::vector<Items> run_items(std::span<const NamedItems> feeds, const RunOptions& options = {}) const;
  /// The same where each input and each output is one tensor.
  std::vector<Tensor> run(std::span<const NamedTensor> feeds, const RunOptions& options = {}) const;

  /// Gives the tensors that last between runs their first values again. Runs of a model that has any take turns.
  void reset() const;
  /// Those tensors, by name. Unless they lie on a GPU they are not copies, so a run changes them.
  std::vector<NamedTensor> state() const;
  /// Gives one of them the values of `tensor`, which must have its type.
  void set_state(const std::string& name, const Tensor& tensor) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// The plan that a model would get, without generating machine code or loading weights.
PlanSummary plan_model(Blueprint blueprint, const CompileOptions& options);

/// The stages of compilation that can be shown as text.
enum class Stage : uint8_t { ir, kernel, llvm, assembly, dot, svg, mlir, cuda, glsl, spirv, spirv_text };

/// The optimised graph; each distinct kernel in the kernel IR, as LLVM IR, as assembly or for a GPU; a drawing of the
/// plan; or a module of MLIR.
std::string emit_text(Blueprint blueprint, const CompileOptions& options, Stage stage);

}  // namespace tenon
