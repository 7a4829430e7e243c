// Weighing the splits of a model against each other.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "dist/cost.h"
#include "dist/splits.h"

namespace tenon::dist {

/// How to divide a model among ranks.
struct SplitOptions {
  std::string parallel = "auto";  ///< One of `parallel_names()`.
  int64_t memory = 0;             ///< The most bytes that a rank may need, or 0 for any.
  Workload workload;
  Speeds speeds;  ///< Those that are 0 are measured.
};

/// "auto", the splits, and "none", by which each rank runs the whole model by itself.
std::vector<std::string> parallel_names();
/// The names of the splits that the options allow, or an `Error` that lists the choices.
std::vector<std::string> allowed_splits(const SplitOptions& options);

/// Throws an `Error` unless the back end keeps its buffers where MPI can reach them.
void check_backend(const CompileOptions& options);
/// The model as a split takes it: compiled for the usual run, with its weights quantised as they would be on one rank.
/// Throws an `Error` if it is of a kind that cannot be split.
Blueprint splittable(Blueprint model, const CompileOptions& options);
/// One rank's part of such a model.
Blueprint part_of(const Blueprint& model, const std::string& split, const Team& team, const Workload& workload);

/// What one rank does towards a result: it runs a model so many times, at these sizes.
struct Task {
  Blueprint model;
  SymbolValues sizes;
  int64_t runs = 1;
};

/// Gives a rank's task under the named split, or throws an `Error`. Several threads may call it at once.
using Divider = std::function<Task(const std::string& split, const Team& team)>;

/// One split of a model.
struct Candidate {
  std::string name;
  std::string refusal;  ///< Why it is impossible, if it is.
  std::vector<RankCost> ranks;
  Prediction prediction;

  /// What its largest rank needs.
  int64_t memory() const;
  bool fits(int64_t limit) const { return refusal.empty() && (limit == 0 || memory() <= limit); }
};

/// The fastest of those that fit `memory`, or an `Error` that says what each lacks.
const Candidate& cheapest(const std::vector<Candidate>& candidates, int64_t memory);

/// What a number of ranks would do with a model.
struct Survey {
  int ranks = 1;
  int threads = 1;       ///< Of each.
  SplitOptions options;  ///< With all speeds.
  Candidate alone;       ///< The whole model on one rank.
  std::vector<Candidate> candidates;

  const Candidate& chosen() const { return cheapest(candidates, options.memory); }
};

/// Plans every rank of each allowed split in this process.
Survey survey(const Divider& divide, int ranks, CompileOptions options, const SplitOptions& split);

}  // namespace tenon::dist
