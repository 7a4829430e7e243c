// The table of back ends.
#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "driver/options.h"
#include "plan/fusion.h"

namespace tenon {

class Executable;
struct Commons;
struct GpuInterface;

/// A function from graph to graph that can be switched off, dumped and timed by its name.
struct Pass {
  std::string_view name;
  Graph (*run)(const Graph&);
  std::string_view precision;  ///< The only one that it is for, if any.
};

struct Backend {
  std::string_view name;
  std::span<const Pass> passes;
  Fusion fusion;
  /// Compiles a graph and makes it ready to run.
  std::unique_ptr<Executable> (*load)(const Graph& graph, const CompileOptions& options, Commons& commons);
  const GpuInterface* gpu = nullptr;  ///< Null if it runs on the CPU.
};

std::span<const Backend> backends();
/// The back end that the options ask for, or an `Error` that lists them.
const Backend& backend_of(const CompileOptions& options);

}  // namespace tenon
