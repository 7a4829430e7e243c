// A model that the ranks of a launcher run together.
#pragma once

#include <span>
#include <string>

#include "dist/choice.h"
#include "driver/model.h"

namespace tenon::dist {

/// One rank's part. Every rank must run it at the same time with the same inputs, and each gets all the outputs.
struct SplitModel {
  Model model;
  World* world = nullptr;  ///< Null if the model is whole.
  std::string split = "none";

  /// Throws an `Error` on all ranks if their inputs differ. After any other error, the ranks cannot go on.
  std::vector<Tensor> run(std::span<const NamedTensor> feeds, const RunOptions& options = {}) const;
};

/// Runs one rank's model. If that fails, the others are told, so that none waits for it. `world` may be null.
std::vector<Tensor> run_in_step(World* world, const Model& model, std::span<const NamedTensor> feeds,
                                const RunOptions& options = {});

/// The ranks that share a model under these options, or null if this process is to run all of it.
World* world_for(const SplitOptions& split);

/// `options` with this rank's share of its machine's processors, unless they name a number of threads.
CompileOptions options_for_rank(const World& world, CompileOptions options);
/// Throws an `Error` on every rank unless all have this graph, and options that give it the same results.
void agree_on_model(World& world, const Graph& graph, const CompileOptions& options);

/// Compiles this rank's part of the model, or with one rank all of it. Every rank must call it.
SplitModel compile_split(Blueprint model, const CompileOptions& options, const SplitOptions& split);

}  // namespace tenon::dist
