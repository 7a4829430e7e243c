// The choices that a user makes when compiling. The command line's flags and Python's keywords both land here.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "ir/size.h"

namespace tenon {

class Plugin;

/// How to compile a model. A value that is not understood is an `Error` that lists those that are.
struct CompileOptions {
  int threads = 0;                ///< 0 follows the CPU affinity and the cgroup's quota.
  std::string backend = "cpu";    ///< One of `backend_names()`.
  std::string target = "native";  ///< One of `target_names()`.
  /// One of `precision_names()`, or empty for the model's own choice, which is f32 if it makes none.
  std::string precision;
  std::string quantize;      ///< Likewise one of `quantization_names()`.
  SymbolValues dims;         ///< Named sizes that are fixed at compile time.
  bool no_fallback = false;  ///< Makes a fallback region an error.
  bool no_cache = false;     ///< Neither reads nor writes the disk cache.
  /// Lets sizes of an ONNX model's inputs differ although they have one name. A model with a branch always does.
  bool loose_sizes = false;
  std::vector<std::shared_ptr<const Plugin>> plugins;  ///< Their back ends may claim regions.
  std::vector<std::string> disabled_passes;
  std::vector<std::string> dump_after;  ///< Passes whose result is given to `dump`.
  std::function<void(const std::string& pass, const std::string& text)> dump;

  bool traceable = false;  ///< Keeps what `RunOptions::traces` needs.

  // For tests.
  bool verify_passes = false;  ///< Runs the verifier after each pass.
  bool guard_buffers = false;  ///< Gives every buffer memory of its own that ends at an unmapped page.
  /// Gives a shape its own kernels before its first run, and keeps them untried.
  bool specialize_at_once = false;
};

/// The names that `disabled_passes` and `dump_after` take, in the order in which the passes run.
std::vector<std::string> pass_names();
/// The names that `backend` takes.
std::vector<std::string> backend_names();
/// The names that `precision` takes.
inline std::vector<std::string> precision_names() { return {"f32", "bf16"}; }
/// The names that `quantize` takes.
std::vector<std::string> quantization_names();
/// The names that `target` takes.
std::vector<std::string> target_names();

}  // namespace tenon
