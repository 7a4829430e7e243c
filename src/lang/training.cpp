#include "lang/training.h"

#include <algorithm>

#include "ir/state.h"
#include "ir/subgraph.h"
#include "lang/checker.h"
#include "lang/rules.h"
#include "lang/sections.h"
#include "lang/states.h"
#include "lang/train_block.h"
#include "ops/elementwise.h"
#include "ops/reduction.h"
#include "support/mapped_file.h"
#include "support/text.h"

namespace tenon::lang {
namespace {

/// The name of the graph to train.
std::string trained_graph(CheckedProgram& program, const Options& options, const TrainOverrides& overrides) {
  const Module& module = program.program().entry();
  std::vector<std::string> names;
  for (const Section& section : module.syntax.sections) {
    if (section.keyword.text == "train") names.push_back(section.graph.text);
  }
  const std::string name = options.graph.empty() && names.size() == 1 ? names[0] : program.chosen().name();
  if (name.empty()) fail("{} needs a 'graph' to be trained", module.file->path());
  if (std::ranges::count(names, name) == 0 && !overrides.settings.contains("loss")) {
    fail("{} does not say how to train {}; add a block such as\n  train {} {{ loss = cross_entropy(logits, label) }}",
         module.file->path(), name, name);
  }
  return name;
}

std::pair<Value, Value> hits_of(const ClassUse& use) {
  const Value ids = cast(use.ids, DType::i64);
  const Value guesses = arg_extreme(*use.scores, {.axis = use.axis});
  const auto count = [](Value holds) { return sum(cast(holds, DType::i64), {all_axes(holds)}); };
  const Value counts = is_unequal(ids, size_value(*ids.graph, use.ignored.value_or(-1)));
  return {count(counts & is_equal(guesses, ids)), count(counts)};
}

std::string describe(const Rule& rule) {
  std::map<std::string_view, std::string> arguments;
  for (const Argument& argument : rule.arguments) arguments[argument.label.name] = show(argument.value);
  arguments.erase("lr");
  const auto spelt = [](const auto& entry) { return fmt::format("{} = {}", entry.first, entry.second); };
  return fmt::format("{}({})", rule.function.declaration->name.text, join(arguments, ", ", spelt));
}

}  // namespace

struct TrainingProgram::Parts {
  Options options;
  std::optional<CheckedProgram> checked;
  CheckedProgram::EntryPoint* entry = nullptr;
  const Section* block = nullptr;
  TrainSettings settings;
  std::vector<DataArray> arrays;
  size_t inputs = 0;  ///< How many of `arrays` are the graph's own.
  std::vector<Weight> weights;
  std::map<std::string, Graph> starts;
  double base_rate = 0;
  bool needs_steps = false;

  // Of the graph that is being written.
  Setup setup;
  Solver solver;
  Diagnostics diagnostics;
  Rehearsal rehearsal;
  std::optional<Expander> expander;
  std::optional<Rule> optimizer;
  std::optional<Rule> schedule;

  const Program& program() const { return checked->program(); }
  const Syntax& syntax() const { return program().entry().syntax; }
  Builder& builder() { return expander->builder; }

  void open(const std::string& path, const TrainOverrides& overrides) {
    if (!is_source_path(path)) fail("{} cannot be trained: only a source file (.tn) has a 'train' block", path);
    checked.emplace(path, MappedFile::open(path)->bytes(), options);
    options.graph = trained_graph(*checked, options, overrides);
    if (!overrides.settings.empty())
      checked.emplace(path, with_settings(*program().entry().file, syntax(), options.graph, overrides.settings),
                      options);
    entry = &checked->chosen();
    block = train_block(syntax(), options.graph);
    setup = checked->filled_setup(*entry);
  }

  void begin() {
    solver = entry->solver;
    rehearsal = {};
    expander.emplace(program(), setup, solver, diagnostics);
    builder().rehearsal = &rehearsal;
  }

  /// What `work` gives. Throws an `Error` if it has reported anything.
  Object attempt(const std::function<Object()>& work) {
    Object result;
    diagnostics.collect([&] {
      result = expander->guard(block->keyword.span, work);
      for (const Diagnostic& diagnostic : builder().deferred()) diagnostics.report(diagnostic);
    });
    return result;
  }

  /// Expands the graph and reads the rules, with the graph's names in scope.
  void expand() {
    attempt([&] {
      expander->expand_graph(*entry->graph);
      const ExpressionId optimizer_id = setting_of(*block, "optimizer");
      const ExpressionId schedule_id = setting_of(*block, "schedule");
      optimizer = optimizer_id.valid() ? read_optimizer(program(), syntax()[optimizer_id], *expander)
                                       : default_optimizer(program(), block->keyword.span);
      if (schedule_id.valid()) schedule = read_schedule(program(), syntax()[schedule_id], *expander);
      return None();
    });
  }

  Value loss() {
    const ExpressionId id = setting_of(*block, "loss");
    const Object value = attempt([&] {
      builder().locate(syntax()[id].span);
      for (const DataArray& array : std::span(arrays).subspan(inputs))
        expander->add_data(array.name, input(builder().graph, array.name, array.type));
      return expander->guard(syntax()[id].span, [&] { return evaluate_loss(id, *expander); });
    });
    return std::get<Value>(value);
  }

  void find_arrays(std::span<const NamedTensor> sample) {
    std::vector<NamedType> ports;
    for (const Input& port : builder().graph.inputs()) {
      if (!is_state(port.name)) ports.push_back({port.name, builder().graph[port.node].type});
    }
    inputs = ports.size();
    arrays = data_arrays(ports, entry->data, sample);
  }

  void find_weights() {
    for (const Parameter& parameter : expander->parameters) {
      Graph& start = starts[parameter.name] = std::move(rehearsal.starts.at(parameter.name));
      const Value master = widen({&start, start.outputs()[0].node});
      start.set_output(0, master.id);
      const bool is_frozen = parameter.frozen || !is_float(parameter.dtype);
      using enum Weight::Role;
      weights.push_back({parameter.name, master.type(),
                         rehearsal.statistics.contains(parameter.node) ? statistic
                         : is_frozen                                   ? frozen
                                                                       : learned});
    }
    if (std::ranges::count(weights, Weight::Role::learned, &Weight::role) == 0)
      fail("{} has nothing to learn: it needs a 'param' of floats that is not frozen", options.graph);
  }

  void read_settings(const TrainOverrides& overrides) {
    const std::map<std::string, std::string>& given = entry->train_settings;
    for (const auto& [name, count] : {std::pair{"epochs", &settings.epochs},
                                      {"batch_size", &settings.batch_size},
                                      {"accumulate", &settings.accumulate}}) {
      if (given.contains(name)) *count = std::stoll(given.at(name));
    }
    if (given.contains("precision")) settings.precision = given.at("precision");
    if (!overrides.precision.empty()) settings.precision = overrides.precision;
    settings.recipe = {{"optimizer", describe(*optimizer)},
                       {"schedule", schedule ? describe(*schedule) : "constant()"},
                       {"precision", settings.precision},
                       {"clip", "none"}};
    if (given.contains("clip") && given.at("clip") != "none") {
      const Object limit = expander->evaluate(syntax()[setting_of(*block, "clip")].parts[1]);
      settings.clip = {given.at("clip") == "norm" ? Clipping::Kind::norm : Clipping::Kind::value,
                       limit.number().value_or(0)};
      settings.recipe["clip"] = fmt::format("{}({})", given.at("clip"), settings.clip.limit);
    }
    const Object rate = lang::base_rate(*optimizer, *expander);
    if (rate.is<None>() && (overrides.rate || schedule))
      fail("{} has no parameter 'lr', which is the rate of learning", optimizer->function.declaration->name.text);
    base_rate = overrides.rate.value_or(rate.number().value_or(0));
    if (!(base_rate >= 0)) fail("lr must be a number that is not negative, but is {}", base_rate);
    settings.recipe["lr"] = fmt::format("{}", base_rate);
    needs_steps = schedule && schedule->lacks("steps");
  }
};

TrainingProgram::TrainingProgram(const std::string& path, const Options& options, const TrainOverrides& overrides,
                                 std::span<const NamedTensor> sample)
    : parts_(std::make_unique<Parts>()) {
  Parts& parts = *parts_;
  parts.options = options;
  parts.open(path, overrides);
  parts.begin();
  parts.expand();
  parts.find_arrays(sample);
  parts.loss();
  bound_classes(parts.arrays, parts.rehearsal.class_uses);
  parts.find_weights();
  parts.read_settings(overrides);
  parts.expander.reset();
}

TrainingProgram::~TrainingProgram() = default;

const TrainSettings& TrainingProgram::settings() const { return parts_->settings; }
const std::vector<DataArray>& TrainingProgram::arrays() const { return parts_->arrays; }
const std::vector<Weight>& TrainingProgram::weights() const { return parts_->weights; }
const Graph& TrainingProgram::start_of(const Weight& weight) const { return parts_->starts.at(weight.name); }
bool TrainingProgram::needs_steps() const { return parts_->needs_steps; }

void TrainingProgram::forget_starts() {
  for (const Weight& weight : weights()) {
    if (weight.role != Weight::Role::frozen) parts_->starts.erase(weight.name);
  }
}

const Size& TrainingProgram::batch() const {
  return std::ranges::find_if(arrays(), &DataArray::has_rows)->type.shape[0];
}

Graph& TrainingProgram::begin() {
  parts_->begin();
  return parts_->builder().graph;
}

Value TrainingProgram::add_state(const std::string& name, const Type& type) {
  Builder& builder = parts_->builder();
  return builder.add_state(name, fill(builder.graph, Scalar::of(type.dtype, 0), type.shape));
}

void TrainingProgram::write_state(Value state, Value next) {
  std::ranges::find(parts_->builder().states, state, &State::before)->now = next;
}

std::vector<Output> TrainingProgram::predict(const std::map<std::string, Value>& weights) {
  Builder& builder = parts_->builder();
  std::map<std::string, Value>& parameters = parts_->rehearsal.parameters = weights;
  for (const Weight& weight : parts_->weights) {
    if (weight.role == Weight::Role::frozen)
      parameters[weight.name] = {&builder.graph, append_fixed(builder.graph, start_of(weight))};
  }
  parts_->expand();
  return builder.outputs;
}

TrainingProgram::Forward TrainingProgram::forward(const std::map<std::string, Value>& weights,
                                                  std::optional<Learning> learning) {
  Builder& builder = parts_->builder();
  Rehearsal& rehearsal = parts_->rehearsal;
  if (learning) rehearsal.key = {parts_->options.seed, learning->step, batch(), learning->first_sample};
  predict(weights);
  Forward result{parts_->loss()};
  for (const Parameter& parameter : parts_->expander->parameters) {
    const auto next = rehearsal.statistics.find(parameter.node);
    if (next != rehearsal.statistics.end()) result.statistics[parameter.name] = widen(next->second);
  }
  const auto scored = std::ranges::find_if(rehearsal.class_uses, [](const ClassUse& use) { return !!use.scores; });
  if (scored != rehearsal.class_uses.end()) result.hits = hits_of(*scored);
  // Gradients copy the origins of these nodes.
  builder.locate(parts_->block->keyword.span);
  builder.spell_out_origins();
  return result;
}

Value TrainingProgram::rate(Value step, int64_t steps) {
  const Value base = fill(*step.graph, Scalar::of(DType::f64, parts_->base_rate));
  const std::optional<Rule>& schedule = parts_->schedule;
  if (!schedule) return base;
  return base * std::get<Value>(parts_->attempt(
                    [&] { return rate_factor(*schedule, *parts_->expander, cast(step, DType::f64), steps); }));
}

Value TrainingProgram::descend(const std::string& name, Value weight, Value gradient, Value step, Value rate,
                               std::optional<Value> is_due) {
  std::vector<State>& states = parts_->builder().states;
  const size_t known = states.size();
  const Descent descent{std::string(kOptimizerPrefix) + name, weight, gradient, cast(step, DType::f64), rate};
  const Object next =
      parts_->attempt([&] { return next_weight(parts_->optimizer.value(), *parts_->expander, descent); });
  for (State& state : std::span(states).subspan(known)) {
    if (is_due) state.now = where(*is_due, state.now, state.before);
  }
  return std::get<Value>(next);
}

Graph TrainingProgram::finish(std::vector<Output> outputs) {
  for (const State& state : parts_->builder().states) {
    if (!state.storage.empty()) fail("training cannot keep the state '{}' as {}", state.name, state.storage);
  }
  parts_->builder().outputs = std::move(outputs);
  Graph graph = settle_states(std::move(parts_->builder()).finish(), {"f32"});
  parts_->expander.reset();
  graph.precision = settings().precision;
  return graph;
}

}  // namespace tenon::lang
