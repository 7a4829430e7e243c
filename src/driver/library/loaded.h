// A shared library that `tenon build` made, in any release, opened in this process.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "driver/library/description.h"
#include "driver/options.h"
#include "driver/run_options.h"

struct tenon_library;
struct tenon_state_library;

namespace tenon::library {

/// Whether the file holds machine code, by its first bytes, and so can be a model only if Tenon built it.
bool is_built_file(const std::string& path);

/// The ports of the built model at `path`, whose weights are in the file `weights` if that is not empty.
Blueprint load_built(const std::string& path, const std::string& weights);

/// Throws an `Error` if `options` ask for what only compiling could give.
void check_options(const Prebuilt& built, const CompileOptions& options);

/// The library's code, its weights and its threads.
class LoadedLibrary {
 public:
  /// Opens the library, which runs its code. `options` may choose the threads and the target.
  LoadedLibrary(const Prebuilt& built, const CompileOptions& options);

  const PlanSummary& plan() const { return *plan_; }
  int threads() const;

  /// The outputs, for each input a tensor of its element type, or null for its default.
  std::vector<Tensor> run(std::span<const Tensor* const> inputs, const RunOptions& options) const;

  /// As for a `Model`, but `state` gives copies.
  void reset() const;
  std::vector<NamedTensor> state() const;
  void set_state(const std::string& name, const Tensor& tensor) const;

 private:
  void load(const std::string& path);

  Description description_;
  std::shared_ptr<const PlanSummary> plan_;
  std::shared_ptr<void> handle_;
  const tenon_library* table_ = nullptr;
  const tenon_state_library* states_ = nullptr;  ///< Null if the library has no state.
  std::shared_ptr<void> model_;
};

}  // namespace tenon::library
