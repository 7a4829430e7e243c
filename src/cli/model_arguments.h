// The arguments that name a model and say how to compile it, which most commands share.
#pragma once

#include <string>
#include <vector>

#include "cli/parser.h"
#include "driver/model.h"

namespace tenon::cli {

/// A model as the command line gives it.
struct ModelArguments {
  std::string path;
  SymbolValues dims;
  CompileOptions options;  ///< Without `dims`, which only some commands compile in.

  /// Declares MODEL, `--dim` and whatever else decides the graph. `dim_help` says what the command does with sizes.
  void declare_model(Parser& parser, const std::string& dim_help);
  /// Declares what fills `options`.
  void declare_compilation(Parser& parser);

  /// The model's graph. Throws an `Error` if `dims` names a size that its inputs lack.
  Graph load() const;
  /// `options` with `dims` fixed at compile time.
  CompileOptions specialised() const;
  /// The model, compiled for every size.
  Model compile(const Graph& graph) const;
};

/// The names, each in quotes, leaving out the end of a long list.
std::string quoted_list(const std::vector<std::string>& names);

}  // namespace tenon::cli
