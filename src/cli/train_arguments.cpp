#include "cli/train_arguments.h"

#include <cfloat>

#include "cli/console.h"
#include "driver/feeds.h"
#include "support/error.h"
#include "train/ranks.h"

namespace tenon::cli {
namespace {

/// The length of a schedule changes no plan.
constexpr int64_t kAnySteps = 1'000'000;
constexpr Interval kShare = {0, 1 - DBL_EPSILON / 2, "a number from 0 to below 1"};

void complete(SymbolValues& sizes, std::span<const Port> inputs) {
  for (const std::string& name : size_names(inputs)) sizes.emplace(name, 1);
}

}  // namespace

void TrainArguments::declare(Parser& parser) {
  const auto formula = [&](const std::string& name, const std::string& help) {
    parser.add({"--" + name, "TEXT", help}, [this, name](const std::string& text) { overrides.settings[name] = text; });
  };
  const auto count = [&](const std::string& flag, const std::string& name, const std::string& help) {
    parser.add({flag, "N", help}, [this, flag, name](const std::string& text) {
      overrides.settings[name] = std::to_string(whole_number(flag, text, 1, INT64_MAX));
    });
  };
  parser.add({"--data", "FILE", "An npz or safetensors file with an array for each name that training reads"}, data);
  formula("loss", "As in the block, such as 'cross_entropy(logits, label)'");
  formula("optimizer", "Such as 'sgd(lr = 0.1, momentum = 0.9)'");
  formula("schedule", "Such as 'cosine(warmup = 100)'");
  formula("clip", "'norm(LIMIT)', 'value(LIMIT)' or none");
  parser.add({"--lr", "RATE", "The optimiser's rate of learning"},
             [this](const std::string& text) { overrides.rate = real_number("--lr", text); });
  count("--epochs", "epochs", "Passes over the data");
  parser.add({"--steps", "N", "Steps in all, instead of epochs"},
             [this](const std::string& text) { course.steps = whole_number("--steps", text, 1, INT64_MAX); });
  count("--batch-size", "batch_size", "Rows in a step");
  count("--accumulate", "accumulate", "Parts to split each batch into, which saves memory");
  parser.add({"--validation", "SHARE", "The share of the rows to hold out, such as 0.2"},
             [this](const std::string& text) { course.validation = real_number("--validation", text, kShare); });
}

void TrainArguments::declare_optional(Parser& parser) {
  parser.flag("--live-weights", "Keep the weights that training changes as state, for a program to replace",
              wants_live_weights);
  parser.flag("--train", "Take the model's step of training; the next options are as for 'tenon train'", wants_step);
  declare(parser);
}

train::Subject TrainArguments::subject(const ModelArguments& model) const {
  return {model.path, model.program, overrides, model.specialised()};
}

Blueprint TrainArguments::load_to_inspect(const ModelArguments& model) const {
  TrainArguments completed = *this;
  if (wants_step && course.steps == 0) completed.course.steps = kAnySteps;
  return completed.load(model);
}

Blueprint TrainArguments::load(const ModelArguments& model) const {
  if (wants_step && wants_live_weights) misuse("a step's weights are always live, so give --train or --live-weights");
  if (!wants_step && !wants_live_weights) {
    if (!data.empty() || !overrides.settings.empty() || overrides.rate || course.steps > 0 || course.validation > 0)
      misuse("the options of training need --train");
    return model.load();
  }
  const Progress progress("loading");
  const std::vector<NamedTensor> arrays = data.empty() ? std::vector<NamedTensor>() : train::read_data(data);
  const auto program = subject(model).open(arrays);
  int64_t steps = course.steps;
  if (!data.empty())
    steps = train::Syllabus(train::Dataset(program->arrays(), arrays).size(), program->settings(), course, 0).steps();
  Blueprint blueprint = wants_step ? train::step_blueprint(*program, {steps, program->settings().accumulate > 1})
                                   : train::prediction_blueprint(*program);
  model.check_dims(blueprint.inputs);
  return blueprint;
}

dist::Divider TrainArguments::divide(const ModelArguments& model, dist::Workload& workload) const {
  SymbolValues& sizes = workload.sizes = model.dims;
  if (!wants_step || wants_live_weights) {
    Blueprint whole = dist::splittable(load(model), model.options);
    complete(sizes, whole.inputs);
    return [whole = std::move(whole), workload](const std::string& split, const dist::Team& team) {
      return dist::Task{dist::part_of(whole, split, team, workload), workload.sizes};
    };
  }
  const Progress progress("loading");
  const std::vector<NamedTensor> arrays = data.empty() ? std::vector<NamedTensor>() : train::read_data(data);
  auto program = subject(model).open(arrays);
  std::vector<Port> inputs;
  for (const lang::DataArray& array : program->arrays()) inputs.push_back({array.name, array.type});
  model.check_dims(inputs);
  if (sizes.emplace(to_string(program->batch()), program->settings().batch_size).first->second == 0)
    fail("a batch needs at least one row");
  sizes.merge(sizes_in_feeds(inputs, arrays));
  complete(sizes, inputs);
  return train::divide_step(std::move(program), kAnySteps, model.options, sizes);
}

}  // namespace tenon::cli
