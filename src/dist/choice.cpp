#include "dist/choice.h"

#include <algorithm>

#include "dist/speeds.h"
#include "driver/compilation.h"
#include "driver/compiled_graph.h"
#include "driver/drafts.h"
#include "driver/float_mode.h"
#include "opt/passes.h"
#include "opt/weight_storage.h"
#include "support/display.h"
#include "support/error.h"
#include "support/parallel.h"
#include "support/text.h"

namespace tenon::dist {
namespace {

struct Split {
  std::string_view name;
  Blueprint (*part)(const Blueprint& model, const Team& team, const Workload& workload);
};

constexpr Split kSplits[] = {{"data", split_data}, {"tensor", split_tensors}, {"pipeline", split_pipeline}};

Candidate plan_split(const Divider& divide, const std::string& name, int ranks, const CompileOptions& options,
                     const SplitOptions& split) {
  Candidate candidate{.name = name, .ranks = std::vector<RankCost>(ranks)};
  try {
    parallel_for(ranks, threads_of({}), [&](size_t position) {
      const int rank = static_cast<int>(position);
      const Task task = divide(name, {rank, ranks});
      candidate.ranks[rank] = repeated(cost_of(task.model.first.graph, rank, options, task.sizes), task.runs);
    });
  } catch (const Error& error) {
    return {name, error.what()};
  }
  candidate.prediction = predict(candidate.ranks, split.speeds);
  return candidate;
}

}  // namespace

std::vector<std::string> parallel_names() {
  std::vector<std::string> names = allowed_splits({});
  names.insert(names.begin(), "auto");
  names.emplace_back("none");
  return names;
}

std::vector<std::string> allowed_splits(const SplitOptions& options) {
  std::vector<std::string> names;
  for (const Split& split : kSplits) {
    if (options.parallel == "auto" || options.parallel == split.name) names.emplace_back(split.name);
  }
  if (options.parallel == "none") names.emplace_back("none");
  if (names.empty()) fail("there is no split '{}'; the choices are {}", options.parallel, join(parallel_names(), ", "));
  return names;
}

void check_backend(const CompileOptions& options) {
  if (options.backend != "cpu" && options.backend != "reference")
    fail("only the back ends cpu and reference run across ranks, not {}", options.backend);
}

Blueprint splittable(Blueprint model, const CompileOptions& options) {
  check_backend(options);
  fix_dims(model, options.dims);
  if (model.first.question) fail("a model with a jit region cannot be split: {}", model.first.question->reason);
  for (const std::vector<Port>* ports : {&model.inputs, &model.outputs}) {
    for (const Port& port : *ports) {
      if (!port.is_single() || port.is_text)
        fail("the model cannot be split, as '{}' is {}", port.name, describe(port));
    }
  }
  const DefaultFloatMode mode;
  Graph graph = eliminate_dead_code(usual_graph(model.first.graph, options.dims));
  if (const Scheme* scheme = scheme_named(quantization_of(graph, options)))
    graph = quantize_weights(std::move(graph), *scheme);
  if (!options.precision.empty()) graph.precision = options.precision;
  Blueprint result(std::move(graph));
  result.starts = std::move(model.starts);
  return result;
}

Blueprint part_of(const Blueprint& model, const std::string& split, const Team& team, const Workload& workload) {
  if (team.ranks == 1 || split == "none") return model;
  return std::ranges::find(kSplits, split, &Split::name)->part(model, team, workload);
}

int64_t Candidate::memory() const {
  int64_t most = 0;
  for (const RankCost& rank : ranks) most = std::max(most, rank.memory.total());
  return most;
}

const Candidate& cheapest(const std::vector<Candidate>& candidates, int64_t memory) {
  const Candidate* best = nullptr;
  for (const Candidate& candidate : candidates) {
    if (candidate.fits(memory) && (best == nullptr || candidate.prediction.seconds < best->prediction.seconds))
      best = &candidate;
  }
  if (best != nullptr) return *best;
  const auto lack = [&](const Candidate& candidate) {
    if (!candidate.refusal.empty()) return candidate.refusal;
    return fmt::format("{} needs {} on a rank, but the limit is {}",
                       candidate.name == "none" ? "the whole model" : "a " + candidate.name + " split",
                       quantity(static_cast<double>(candidate.memory()), "B"),
                       quantity(static_cast<double>(memory), "B"));
  };
  fail("{}{}", candidates.size() == 1 ? "" : "no split will do:\n  ", join(candidates, "\n  ", lack));
}

Survey survey(const Divider& divide, int ranks, CompileOptions options, const SplitOptions& split) {
  if (options.threads == 0) options.threads = std::max(1, threads_of({}) / ranks);
  Survey result{ranks, options.threads, split};
  result.options.speeds = measure_here(split.speeds, ranks, options);
  result.alone = plan_split(divide, "none", 1, options, result.options);
  if (!result.alone.refusal.empty()) throw Error(result.alone.refusal);
  if (ranks == 1) result.candidates = {result.alone};
  for (const std::string& name : ranks == 1 ? std::vector<std::string>() : allowed_splits(split))
    result.candidates.push_back(plan_split(divide, name, ranks, options, result.options));
  return result;
}

}  // namespace tenon::dist
