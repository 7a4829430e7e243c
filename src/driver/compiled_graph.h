// One graph as native code. It is compiled for the usual run: defaults left as they are, and sizes that meet in a
// broadcast equal. A run that is not usual gets an executable of its own, compiled when it first comes.
#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "driver/executable.h"
#include "ir/blueprint.h"
#include "opt/specialize.h"

namespace tenon {

/// What the usual run lets a compilation of `graph` take for granted.
Assumptions usual_assumptions(const Graph& graph);
/// `graph` with those of `dims` that it has, as it is compiled for the usual run.
Graph usual_graph(const Graph& graph, const SymbolValues& dims);

class CompiledGraph {
 public:
  /// It adds to `commons` whenever it compiles.
  CompiledGraph(const Graph& graph, const CompileOptions& options, Commons& commons);

  const Executable& usual() const { return *executable_; }
  /// The graph's outputs for a tensor of the right element type, or null to take the default, for each of its inputs.
  std::vector<Tensor> run(std::vector<const Tensor*> given, const RunOptions& options) const;

 private:
  /// How a run departs from the usual.
  struct Departure {
    bool unequal_sizes = false;
    std::set<std::string> given_defaults;

    bool operator==(const Departure&) const = default;
  };
  /// One size of one input.
  struct Axis {
    size_t input;
    size_t axis;
  };

  std::shared_ptr<const Executable> compile(const Graph& graph, const Assumptions& assumptions) const;
  std::shared_ptr<const Executable> executable_for(const Departure& departure) const;
  bool has_usual_sizes(const std::vector<const Tensor*>& given) const;
  Departure settle(std::vector<const Tensor*>& given) const;

  CompileOptions options_;
  Commons& commons_;
  std::vector<Input> inputs_;
  std::vector<bool> folded_;  ///< For each input, whether the usual executable holds its default as a constant.
  Assumptions usual_;
  std::map<std::string, Axis> symbols_;  ///< Those that the assumptions speak of.
  Graph source_;                         ///< Kept only if a run could be unusual.
  std::shared_ptr<const Executable> executable_;

  mutable std::mutex mutex_;
  mutable std::list<std::pair<Departure, std::shared_ptr<const Executable>>> unusual_;  ///< The last used first.
};

}  // namespace tenon
