// The arguments that name a model and say how to compile it, which most commands share.
#pragma once

#include <string>
#include <vector>

#include "cli/parser.h"
#include "driver/model.h"
#include "lang/language.h"

namespace tenon::cli {

/// A model as the command line gives it.
struct ModelArguments {
  std::string path;
  SymbolValues dims;
  lang::Options program;   ///< Its seed is also that of random inputs.
  CompileOptions options;  ///< Without `dims`, which only some commands compile in.

  /// Declares MODEL, `--dim` and whatever else decides the graph. `dim_help` says what the command does with sizes.
  void declare_model(Parser& parser, const std::string& dim_help);
  /// The same without `--dim`.
  void declare_source(Parser& parser);
  /// Declares `--seed` alone, for a command without MODEL.
  void declare_seed(Parser& parser);
  /// Declares `--plugin` alone, likewise.
  void declare_plugins(Parser& parser);
  /// Declares what fills `options`.
  void declare_compilation(Parser& parser);

  /// The model. Throws an `Error` if `dims` names a size that its inputs lack.
  Blueprint load() const;
  /// Throws an `Error` if `dims` names a size that `inputs` lack.
  void check_dims(std::span<const Port> inputs) const;
  /// `options` with `dims` fixed at compile time.
  CompileOptions specialised() const;
  /// The model, compiled for every size.
  Model compile(const Blueprint& blueprint) const;
};

/// The names, each in quotes, leaving out the end of a long list.
std::string quoted_list(const std::vector<std::string>& names);

}  // namespace tenon::cli
