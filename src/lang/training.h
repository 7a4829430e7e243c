// A program as training sees it: its `train` block, and the parts that a step is written from.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>

#include "lang/language.h"
#include "ops/value.h"

namespace tenon::lang {

/// What a user chooses instead of the `train` block.
struct TrainOverrides {
  std::map<std::string, std::string> settings;  ///< Values as the block would spell them, by the setting's name.
  std::optional<double> rate;                   ///< The optimiser's `lr`.
  std::string precision;
};

struct Clipping {
  enum class Kind : uint8_t { none, norm, value };

  Kind kind = Kind::none;
  double limit = 0;
};

struct TrainSettings {
  int64_t epochs = 10;
  int64_t batch_size = 32;
  int64_t accumulate = 1;  ///< The parts that a batch is split into.
  Clipping clip;
  std::string precision = "f32";
  /// Whatever else changes the result, as text, by the setting's name.
  std::map<std::string, std::string> recipe;
};

/// An array that the graph or its loss reads.
struct DataArray {
  std::string name;
  Type type;
  bool has_rows = true;            ///< If not, its first size is not the batch, and every step gets it whole.
  std::optional<int64_t> classes;  ///< Its elements are below this, and not negative.
  std::optional<int64_t> ignored;  ///< Or else they are this.
};

/// A parameter.
struct Weight {
  enum class Role : uint8_t { learned, statistic, frozen };

  std::string name;
  Type type;  ///< That of its master copy, which is f32 for a parameter of 16 bits.
  Role role = Role::learned;
};

/// The start of the names of the states that are no parameters. A parameter's name never has a slash.
constexpr std::string_view kOptimizerPrefix = "optimizer/";

/// A graph and its loss, with a batch of any size. One step or evaluation is written at a time: `begin`, declare the
/// weights, `forward`, and so on until `finish`.
class TrainingProgram {
 public:
  /// Checks the program. `sample`, the data or a batch of it, tells the types that the loss leaves open.
  TrainingProgram(const std::string& path, const Options& options, const TrainOverrides& overrides,
                  std::span<const NamedTensor> sample);
  ~TrainingProgram();

  const TrainSettings& settings() const;
  const std::vector<DataArray>& arrays() const;
  const std::vector<Weight>& weights() const;
  /// The symbol that is the first size of the arrays.
  const Size& batch() const;
  /// A graph without inputs that gives the first value of a weight.
  const Graph& start_of(const Weight& weight) const;
  /// Lets go of the first values of all but the frozen weights, which saves their memory.
  void forget_starts();
  /// Whether the schedule must know how many steps there will be.
  bool needs_steps() const;

  /// Starts a graph.
  Graph& begin();
  /// A new state that starts as zeros, as a run finds it.
  Value add_state(const std::string& name, const Type& type);
  /// Gives such a state its next value.
  void write_state(Value state, Value next);

  /// Where a part of a batch stands, as i64 scalars. With it, dropout drops and batch norm measures the batch.
  struct Learning {
    Value step;
    Value first_sample;
  };
  struct Forward {
    Value loss;
    std::map<std::string, Value> statistics;  ///< What each of those weights becomes.
    /// Where the loss is about classes: the i64 counts of those that are guessed right, and of all.
    std::optional<std::pair<Value, Value>> hits;
  };
  /// Adds the graph alone, and gives its outputs. `weights` has all that are not frozen, by name.
  std::vector<Output> predict(const std::map<std::string, Value>& weights);
  /// The same, then the other arrays as inputs, and the loss.
  Forward forward(const std::map<std::string, Value>& weights, std::optional<Learning> learning);
  /// The f64 rate of learning at the i64 `step`, which counts from 1 to `steps`.
  Value rate(Value step, int64_t steps);
  /// The optimiser's next value for a weight. Where `is_due` is given and false, its own states stay as they are.
  Value descend(const std::string& name, Value weight, Value gradient, Value step, Value rate,
                std::optional<Value> is_due);
  /// The graph, which gives `outputs`.
  Graph finish(std::vector<Output> outputs);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace tenon::lang
