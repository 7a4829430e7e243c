#include "train/trainer.h"

#include <algorithm>

#include "dist/fingerprint.h"
#include "dist/split_model.h"
#include "driver/float_mode.h"
#include "formats/elements.h"
#include "ops/complex.h"
#include "reference/interpreter.h"
#include "support/error.h"
#include "support/text.h"
#include "train/ranks.h"

namespace tenon::train {
namespace {

using lang::Weight;

Tensor computed(const Graph& fixed) {
  const DefaultFloatMode mode;
  return interpret(lower_complex(fixed), {})[0];
}

dist::Team team_of(dist::World* world) {
  return world == nullptr ? dist::Team{} : dist::Team{world->rank(), world->ranks(), world};
}

/// The first values go straight into the state, since the model would keep a copy of those that it is given.
Model compile_step(lang::TrainingProgram& program, const CompileOptions& options, int64_t steps, dist::World* world) {
  const DefaultFloatMode mode;
  const dist::Team team = team_of(world);
  if (world != nullptr) {
    for (const auto& [name, value] : program.settings().recipe) world->agree("settings of " + name, value);
    world->agree("numbers of parts in a batch", std::to_string(program.settings().accumulate));
    dist::agree_on_model(*world, step_blueprint(program, {.steps = steps}).first.graph, options);
  }
  Blueprint blueprint = step_blueprint(program, {steps, program.settings().accumulate > team.ranks, team});
  const std::map<std::string, Graph> starts = std::exchange(blueprint.starts, {});
  Model model(std::move(blueprint), options);
  for (const auto& [name, start] : starts) model.set_state(name, computed(start));
  program.forget_starts();
  return model;
}

/// What some rows add to an evaluation.
struct Score {
  double loss = 0;  ///< Summed over the rows.
  double right = 0;
  double guessed = 0;
};

/// Every rank's scores, in the order of the ranks.
std::vector<Score> gathered(dist::World& world, const std::vector<Score>& own) {
  const std::string bytes =
      join(world.gather({reinterpret_cast<const char*>(own.data()), std::span(own).size_bytes()}), "");
  std::vector<Score> scores(bytes.size() / sizeof(Score));
  std::ranges::copy(bytes, reinterpret_cast<char*>(scores.data()));
  return scores;
}

Tensor integer(int64_t value) { return Tensor::filled(Scalar::of_integer(DType::i64, value)); }

const Tensor* find(std::span<const NamedTensor> tensors, std::string_view name) {
  const auto found = std::ranges::find(tensors, name, &NamedTensor::name);
  return found == tensors.end() ? nullptr : &found->tensor;
}

}  // namespace

std::unique_ptr<lang::TrainingProgram> Subject::open(std::span<const NamedTensor> sample) const {
  const DefaultFloatMode mode;
  lang::TrainOverrides chosen = overrides;
  chosen.precision = options.precision;
  return std::make_unique<lang::TrainingProgram>(path, program, chosen, sample);
}

Trainer::Trainer(std::unique_ptr<lang::TrainingProgram> program, const Subject& subject, int64_t steps)
    : program_(std::move(program)),
      world_(subject.world),
      options_(world_ != nullptr ? dist::options_for_rank(*world_, subject.options) : subject.options),
      model_(compile_step(*program_, options_, steps, world_)) {
  if (world_ != nullptr) world_->agree("first weights", dist::fingerprint(lasting_state()));
}

int64_t Trainer::steps() const { return find(model_.state(), kStepCount)->at(0).to_integer(); }

StepResult Trainer::step(const Dataset& data, std::span<const int64_t> rows) {
  const dist::Team team = team_of(world_);
  const size_t most = part_size(rows.size(), program_->settings(), team.ranks);
  std::vector<Tensor> results;
  for (size_t done = 0; done < rows.size(); done += most * team.ranks) {
    const size_t first = done + most * team.rank;
    const size_t taken = first < rows.size() ? first : done;
    std::vector<NamedTensor> feeds = data.feeds(rows.subspan(taken, std::min(most, rows.size() - taken)));
    if (program_->settings().accumulate > 1 || team.ranks > 1)
      feeds.insert(feeds.end(), {{kFirstRow, integer(first)}, {kBatchRows, integer(std::ssize(rows))}});
    if (team.ranks > 1) feeds.push_back({kRowsDone, integer(done + most * team.ranks)});
    results = dist::run_in_step(world_, model_, feeds);
  }
  return {results.at(0).at(0).to_double(), results.at(1).at(0).to_double()};
}

Evaluation Trainer::evaluate_on(dist::World* world, const Dataset& data, std::span<const int64_t> rows) {
  if (!evaluator_) {
    const DefaultFloatMode mode;
    CompileOptions options = options_;
    options.dims.erase(to_string(program_->batch()));
    evaluator_.emplace(evaluation_blueprint(*program_), options);
  }
  evaluator_->reset();
  const std::vector<NamedTensor> state = model_.state();
  const size_t most = part_size(program_->settings().batch_size, program_->settings(), team_of(world_).ranks);
  const dist::Team team = team_of(world);
  const size_t parts = (rows.size() + most - 1) / most;
  std::vector<Score> scores;
  for (size_t at = parts * team.rank / team.ranks; at < parts * (team.rank + 1) / team.ranks; ++at) {
    const size_t first = at * most;
    const std::span<const int64_t> part = rows.subspan(first, std::min(most, rows.size() - first));
    std::vector<NamedTensor> feeds = data.feeds(part);
    for (const Weight& weight : program_->weights()) {
      if (weight.role != Weight::Role::frozen) feeds.push_back({weight_input(weight.name), *find(state, weight.name)});
    }
    const std::vector<Tensor> results = dist::run_in_step(world, *evaluator_, feeds);
    const auto result = [&](size_t index) { return index < results.size() ? results[index].at(0).to_double() : 0; };
    scores.push_back({result(0) * static_cast<double>(part.size()), result(1), result(2)});
  }
  Score sum;
  for (const Score& score : world != nullptr ? gathered(*world, scores) : scores)
    sum = {sum.loss + score.loss, sum.right + score.right, sum.guessed + score.guessed};
  return {sum.loss / static_cast<double>(rows.size()),
          sum.guessed > 0 ? std::optional(sum.right / sum.guessed) : std::nullopt};
}

std::optional<int64_t> Trainer::find_failing_row(const Dataset& data, std::span<const int64_t> rows) {
  Rows failing;
  for (const int64_t row : rows) {
    try {
      evaluate(data, {&row, 1});
    } catch (const Error&) {
      failing.push_back(row);
    }
  }
  return failing.empty() || (failing.size() == rows.size() && rows.size() > 1) ? std::nullopt
                                                                               : std::optional(failing[0]);
}

std::vector<NamedTensor> Trainer::lasting_state() const {
  std::vector<NamedTensor> state = model_.state();
  std::erase_if(state, [](const NamedTensor& tensor) { return tensor.name.starts_with(kSumPrefix); });
  return state;
}

std::vector<NamedTensor> Trainer::frozen_weights() const {
  std::vector<NamedTensor> tensors;
  for (const Weight& weight : program_->weights()) {
    if (weight.role != Weight::Role::frozen) continue;
    const Tensor parts = computed(program_->start_of(weight));
    tensors.push_back({weight.name, parts.part(0, weight.type.dtype, tenon::evaluate(weight.type.shape, {}))});
  }
  return tensors;
}

std::vector<NamedTensor> Trainer::weights() const {
  const std::vector<NamedTensor> state = model_.state();
  std::vector<NamedTensor> tensors = frozen_weights();
  for (const Weight& weight : program_->weights()) {
    if (weight.role != Weight::Role::frozen) tensors.push_back({weight.name, *find(state, weight.name)});
  }
  return tensors;
}

std::vector<NamedTensor> Trainer::snapshot() const {
  std::vector<NamedTensor> tensors = frozen_weights();
  std::ranges::move(lasting_state(), std::back_inserter(tensors));
  return tensors;
}

void Trainer::restore(std::span<const NamedTensor> snapshot) {
  const std::vector<NamedTensor> own = this->snapshot();
  for (const auto& [name, saved] : snapshot) {
    if (find(own, name) == nullptr) fail("it has '{}' to spare, so it is of another model or optimizer", name);
  }
  for (const auto& [name, held] : own) {
    const Tensor* saved = find(snapshot, name);
    if (saved == nullptr) fail("it lacks '{}', so it is of another model or optimizer", name);
    if (saved->dtype() != held.dtype() || saved->extents() != held.extents()) {
      fail("'{}' must be {}, but is {}", name, describe(held.dtype(), held.extents()),
           describe(saved->dtype(), saved->extents()));
    }
  }
  for (const auto& [name, held] : frozen_weights()) {
    if (bytes_of(held) != bytes_of(*find(snapshot, name)))
      fail("the frozen parameter '{}' had other values; give the same weights as before", name);
  }
  for (const auto& [name, held] : lasting_state()) model_.set_state(name, *find(snapshot, name));
}

}  // namespace tenon::train
