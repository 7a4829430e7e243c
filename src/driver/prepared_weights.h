// Making the weights that are computed at load, by compiling and running their recipes.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "driver/options.h"
#include "ir/graph.h"

namespace tenon {

/// Collects `prepare` nodes. Those with one recipe share its code, which goes when the last of them is made.
class PreparedWeights {
 public:
  /// Recipes are compiled for this processor, with the cache that `options` choose.
  explicit PreparedWeights(const CompileOptions& options);

  /// Adds a node, whose value is to be written at `destination`, which is zero.
  void add(const Graph& graph, const Node& node, char* destination);
  /// A job for each. Those that need most memory meanwhile are first, so that they end before memory is full.
  std::vector<std::function<void()>> jobs() &&;

 private:
  struct Code;

  CompileOptions options_;
  std::map<std::string, std::shared_ptr<Code>> codes_;
  std::multimap<int64_t, std::function<void()>, std::greater<>> jobs_;
};

}  // namespace tenon
