#include "train/step.h"

#include "autodiff/gradient.h"
#include "dist/buckets.h"
#include "ir/state.h"
#include "ops/elementwise.h"
#include "ops/reduction.h"
#include "support/error.h"

namespace tenon::train {
namespace {

using lang::Clipping;
using lang::TrainingProgram;
using lang::Weight;

/// Where the rows of a run stand in their batch.
struct Part {
  Value first_row;
  Value share;                   ///< Of the batch's rows, as an f64.
  std::optional<Value> is_last;  ///< If the batch is split.
};

/// What some rows give towards a step. That of a batch is the sum of those of its parts, in order.
struct Contribution {
  Value loss;
  std::map<std::string, Value> gradients;  ///< Of the learned weights.
  std::map<std::string, Value> drifts;     ///< What is added to the running statistics.
};

Value sum_of_squares(Value x) {
  Along rows{all_axes(x)};
  // Each row is summed first, which gives the threads something to share.
  if (x.rank() > 1) rows.axes.erase(rows.axes.begin());
  const Value squares = sum(x * x, rows);
  return cast(sum(squares, {all_axes(squares)}), DType::f64);
}

void clip(std::map<std::string, Value>& gradients, const Clipping& clipping) {
  if (clipping.kind == Clipping::Kind::value) {
    for (auto& [name, gradient] : gradients) gradient = minimum(maximum(gradient, -clipping.limit), clipping.limit);
  }
  if (clipping.kind != Clipping::Kind::norm) return;
  Value squares = fill(*gradients.begin()->second.graph, Scalar::of(DType::f64, 0));
  for (const auto& [name, gradient] : gradients) squares = squares + sum_of_squares(gradient);
  const Value factor = minimum(clipping.limit / (sqrt(squares) + 1e-6), 1);
  for (auto& [name, gradient] : gradients) gradient = gradient * cast(factor, gradient.dtype());
}

/// A state for each weight that training changes.
std::map<std::string, Value> add_weights(TrainingProgram& program) {
  std::map<std::string, Value> states;
  for (const Weight& weight : program.weights()) {
    if (weight.role != Weight::Role::frozen) states[weight.name] = program.add_state(weight.name, weight.type);
  }
  return states;
}

/// Gives those states their first values.
Blueprint with_starts(Blueprint blueprint, const TrainingProgram& program) {
  for (const Weight& weight : program.weights()) {
    if (weight.role != Weight::Role::frozen) blueprint.starts[weight.name] = program.start_of(weight);
  }
  return blueprint;
}

class StepWriter {
 public:
  StepWriter(TrainingProgram& program, const StepOptions& options)
      : program_(program),
        options_(options),
        graph_(program.begin()),
        count_(program.add_state(kStepCount, {DType::i64})),
        step_(count_ + 1),
        part_(locate_part()),
        weights_(add_weights(program)) {}

  Graph write() && {
    Contribution total = contribute();
    add_up(total);
    clip(total.gradients, program_.settings().clip);
    const Value rate = program_.rate(step_, options_.steps);
    update(total, rate);
    return program_.finish({{"loss", total.loss.id}, {"lr", rate.id}});
  }

 private:
  Part locate_part() {
    if (!options_.is_split && options_.team.ranks == 1)
      return {size_value(graph_, 0), fill(graph_, Scalar::of(DType::f64, 1))};
    const Value first = input(graph_, kFirstRow, {DType::i64});
    const Value whole = input(graph_, kBatchRows, {DType::i64});
    const Value rows = size_value(graph_, program_.batch());
    const Value share = cast(rows, DType::f64) / cast(whole, DType::f64);
    if (options_.team.ranks == 1) return {first, share, first + rows >= whole};
    const Value is_last = input(graph_, kRowsDone, {DType::i64}) >= whole;
    return {first, where(first < whole, share, 0), options_.is_split ? std::optional(is_last) : std::nullopt};
  }

  /// The forward and backward passes over the rows of one run.
  Contribution contribute() {
    const size_t known = graph_.inputs().size();
    const TrainingProgram::Forward forward = program_.forward(weights_, {{step_, part_.first_row}});
    for (const Input& input : std::span(graph_.inputs()).subspan(known)) {
      if (options_.team.ranks > 1 && is_state(input.name))
        fail("several ranks cannot train a graph that has the state '{}', as each would change it in its own way",
             input.name.substr(kStateMark.size()));
    }
    graph_.require({1, Relation::at_most, program_.batch(), "a batch needs at least one row"});
    const Value loss = widen(forward.loss);
    const auto share = [&](Value like) { return cast(part_.share, like.dtype()); };
    Contribution contribution{loss * share(loss)};
    Values learned;
    for (const auto& [name, weight] : weights_) {
      if (!forward.statistics.contains(name)) learned.push_back(weight);
    }
    const Values slopes = gradients({loss}, {share(loss)}, learned);
    auto slope = slopes.begin();
    for (const auto& [name, weight] : weights_) {
      if (forward.statistics.contains(name)) {
        contribution.drifts[name] = (forward.statistics.at(name) - weight) * share(weight);
      } else {
        contribution.gradients[name] = *slope++;
      }
    }
    return contribution;
  }

  /// Adds what the batch's earlier parts gave, which the first rank keeps, and then what the other ranks give.
  void add_up(Contribution& contribution) {
    std::vector<std::pair<std::string, Value*>> terms = {{"train/loss", &contribution.loss}};
    for (auto& [name, gradient] : contribution.gradients) terms.emplace_back(name, &gradient);
    for (auto& [name, drift] : contribution.drifts) terms.emplace_back(name, &drift);
    Values earlier;
    Values sums;
    for (const auto& [name, term] : terms) {
      sums.push_back(*term);
      if (!options_.is_split || options_.team.rank > 0) continue;
      earlier.push_back(program_.add_state(std::string(kSumPrefix) + name, term->type()));
      sums.back() = where(part_.first_row > 0, earlier.back() + *term, *term);
    }
    if (options_.team.ranks > 1) sums = dist::reduce_in_buckets(options_.team, sums);
    for (size_t at = 0; at < terms.size(); ++at) *terms[at].second = sums[at];
    for (size_t at = 0; at < earlier.size(); ++at) program_.write_state(earlier[at], sums[at]);
  }

  void update(const Contribution& total, Value rate) {
    const auto write = [&](Value state, Value next) {
      program_.write_state(state, part_.is_last ? where(*part_.is_last, next, state) : next);
    };
    for (const auto& [name, gradient] : total.gradients)
      write(weights_.at(name), program_.descend(name, weights_.at(name), gradient, step_, rate, part_.is_last));
    for (const auto& [name, drift] : total.drifts) write(weights_.at(name), weights_.at(name) + drift);
    write(count_, step_);
  }

  TrainingProgram& program_;
  const StepOptions& options_;
  Graph& graph_;
  Value count_;
  Value step_;  ///< The number of this one, from 1.
  Part part_;
  std::map<std::string, Value> weights_;
};

}  // namespace

Blueprint step_blueprint(TrainingProgram& program, const StepOptions& options) {
  if (program.needs_steps() && options.steps == 0)
    fail("the schedule must know how many steps there will be; give 'steps', or the data");
  Graph graph = StepWriter(program, options).write();
  Blueprint blueprint(options.team.ranks > 1 ? dist::communicate_early(graph) : std::move(graph));
  return with_starts(std::move(blueprint), program);
}

Blueprint prediction_blueprint(TrainingProgram& program) {
  program.begin();
  return with_starts(Blueprint(program.finish(program.predict(add_weights(program)))), program);
}

Blueprint evaluation_blueprint(TrainingProgram& program) {
  Graph& graph = program.begin();
  std::map<std::string, Value> weights;
  for (const Weight& weight : program.weights()) {
    if (weight.role != Weight::Role::frozen)
      weights[weight.name] = input(graph, weight_input(weight.name), weight.type);
  }
  const TrainingProgram::Forward forward = program.forward(weights, std::nullopt);
  std::vector<Output> outputs = {{"loss", widen(forward.loss).id}};
  if (forward.hits)
    outputs.insert(outputs.end(), {{"right", forward.hits->first.id}, {"guessed", forward.hits->second.id}});
  return program.finish(std::move(outputs));
}

}  // namespace tenon::train
