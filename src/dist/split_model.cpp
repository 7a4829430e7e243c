#include "dist/split_model.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "dist/fingerprint.h"
#include "dist/speeds.h"
#include "driver/compilation.h"
#include "support/error.h"
#include "support/text.h"

namespace tenon::dist {
namespace {

std::string encode(const RankCost& cost) {
  return std::string(reinterpret_cast<const char*>(&cost.memory), sizeof cost.memory)
      .append(reinterpret_cast<const char*>(cost.actions.data()), cost.actions.size() * sizeof(Action));
}

RankCost decode(const std::string& bytes) {
  RankCost cost{.actions = std::vector<Action>((bytes.size() - sizeof(Footprint)) / sizeof(Action))};
  std::memcpy(&cost.memory, bytes.data(), sizeof cost.memory);
  std::copy(bytes.begin() + sizeof cost.memory, bytes.end(), reinterpret_cast<char*>(cost.actions.data()));
  return cost;
}

/// Each rank plans its own part, and learns the others' costs.
Candidate plan_together(const Blueprint& model, const std::string& name, World& world, const CompileOptions& options,
                        const Workload& workload) {
  Candidate candidate{name};
  RankCost own;
  try {
    const Blueprint part = part_of(model, name, {world.rank(), world.ranks()}, workload);
    own = cost_of(part.first.graph, world.rank(), options, workload.sizes);
  } catch (const Error& error) {
    candidate.refusal = error.what();
  }
  candidate.refusal = std::ranges::max(world.gather(candidate.refusal));
  for (const std::string& bytes : world.gather(encode(own))) candidate.ranks.push_back(decode(bytes));
  return candidate;
}

std::string choose_together(const Blueprint& model, World& world, const CompileOptions& options,
                            const SplitOptions& split) {
  const std::vector<std::string> names = allowed_splits(split);
  if (names.size() == 1 && split.memory == 0) return names[0];
  std::vector<Candidate> candidates;
  for (const std::string& name : names)
    candidates.push_back(plan_together(model, name, world, options, split.workload));
  const auto fits = [&](const Candidate& candidate) { return candidate.fits(split.memory); };
  if (std::ranges::count_if(candidates, fits) > 1) {
    const Speeds speeds = measure_together(split.speeds, world, options, split.memory);
    for (Candidate& candidate : candidates) {
      if (fits(candidate)) candidate.prediction = predict(candidate.ranks, speeds);
    }
  }
  return world.broadcast(cheapest(candidates, split.memory).name);
}

std::string text_of(const SplitOptions& split) {
  const auto assignment = [](const auto& size) { return fmt::format("{}={}", size.first, size.second); };
  return fmt::format("{} {} {} {} {}", split.parallel, split.memory, split.workload.micro_batches,
                     split.speeds.link_bytes, split.speeds.latency) +
         join(split.workload.sizes, " ", assignment);
}

}  // namespace

std::vector<Tensor> SplitModel::run(std::span<const NamedTensor> feeds, const RunOptions& options) const {
  if (world != nullptr) world->agree("inputs", fingerprint(feeds));
  return run_in_step(world, model, feeds, options);
}

std::vector<Tensor> run_in_step(World* world, const Model& model, std::span<const NamedTensor> feeds,
                                const RunOptions& options) {
  try {
    return model.run(feeds, options);
  } catch (const std::exception& error) {
    if (world != nullptr) world->abandon(error.what());
    throw;
  }
}

World* world_for(const SplitOptions& split) {
  return allowed_splits(split)[0] == "none" || launched_ranks() == 1 ? nullptr : &World::join();
}

CompileOptions options_for_rank(const World& world, CompileOptions options) {
  const int share = static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN)) / world.neighbours();
  if (options.threads == 0) options.threads = std::clamp(share, 1, threads_of(options));
  return options;
}

void agree_on_model(World& world, const Graph& graph, const CompileOptions& options) {
  check_backend(options);
  world.agree("options", fmt::format("{} {} {} {}", options.backend, options.precision, options.quantize,
                                     join(options.disabled_passes, " ")));
  world.agree("models or weights", fingerprint(graph));
}

SplitModel compile_split(Blueprint model, const CompileOptions& options, const SplitOptions& split) {
  World* world = world_for(split);
  if (world == nullptr) {
    if (split.memory > 0) {
      const RankCost cost = cost_of(splittable(model, options).first.graph, 0, options, split.workload.sizes);
      cheapest({{.name = "none", .ranks = {cost}}}, split.memory);
    }
    return {Model(std::move(model), options)};
  }
  CompileOptions own = options_for_rank(*world, options);
  model = splittable(std::move(model), options);
  agree_on_model(*world, model.first.graph, options);
  world->agree("options or sizes of inputs", text_of(split));
  own.dims.clear();
  const std::string name = choose_together(model, *world, own, split);
  Blueprint part = part_of(model, name, {world->rank(), world->ranks(), world}, split.workload);
  model = {};
  return {Model(std::move(part), own), world, name};
}

}  // namespace tenon::dist
