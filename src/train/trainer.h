// A compiled step of training, with the weights that it has reached.
#pragma once

#include <memory>
#include <optional>

#include "dist/world.h"
#include "driver/model.h"
#include "train/dataset.h"

namespace tenon::train {

/// What to train, and how to compile it.
struct Subject {
  std::string path;
  lang::Options program;
  lang::TrainOverrides overrides;
  CompileOptions options;
  dist::World* world = nullptr;  ///< The ranks that train it together, if there are several.

  /// The checked program. `sample` is as for its constructor.
  std::unique_ptr<lang::TrainingProgram> open(std::span<const NamedTensor> sample) const;
};

struct StepResult {
  double loss = 0;  ///< Of the batch, before the step.
  double rate = 0;
};

struct Evaluation {
  double loss = 0;
  std::optional<double> accuracy;  ///< Of a classifier.
};

/// One thread at a time may use it.
class Trainer {
 public:
  /// Compiles the step, for a schedule that spreads over `steps`.
  Trainer(std::unique_ptr<lang::TrainingProgram> program, const Subject& subject, int64_t steps);

  const lang::TrainingProgram& program() const { return *program_; }
  const Model& model() const { return model_; }
  dist::World* world() const { return world_; }
  /// How many steps have been taken.
  int64_t steps() const;

  /// Learns from those rows, as one batch. Every rank must be given the same.
  StepResult step(const Dataset& data, std::span<const int64_t> rows);
  /// How well the weights do on those rows, without dropout and with the running statistics.
  Evaluation evaluate(const Dataset& data, std::span<const int64_t> rows) { return evaluate_on(nullptr, data, rows); }
  /// The same, with each rank taking some of the rows. Every rank must call it.
  Evaluation evaluate_together(const Dataset& data, std::span<const int64_t> rows) {
    return evaluate_on(world_, data, rows);
  }
  /// The first of those rows on which the graph fails by itself, if not all do.
  std::optional<int64_t> find_failing_row(const Dataset& data, std::span<const int64_t> rows);

  /// Every parameter by name, in memory that the next step changes.
  std::vector<NamedTensor> weights() const;
  /// Those, and all else that the next step depends on, likewise.
  std::vector<NamedTensor> snapshot() const;
  /// Goes back to a snapshot. One that does not fit is an `Error`, and changes nothing.
  void restore(std::span<const NamedTensor> snapshot);

 private:
  Evaluation evaluate_on(dist::World* world, const Dataset& data, std::span<const int64_t> rows);
  /// The states that last from step to step.
  std::vector<NamedTensor> lasting_state() const;
  std::vector<NamedTensor> frozen_weights() const;

  std::unique_ptr<lang::TrainingProgram> program_;
  dist::World* world_;
  CompileOptions options_;
  Model model_;
  std::optional<Model> evaluator_;
};

}  // namespace tenon::train
