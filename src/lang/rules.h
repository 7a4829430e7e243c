// Optimisers and schedules. Each is a function in the language, which a `train` block names with some of its arguments.
#pragma once

#include "lang/expander.h"

namespace tenon::lang {

/// The modules of the standard library that a `train` block sees without an import.
constexpr std::string_view kOptimizers = "std/optimizers.tn";
constexpr std::string_view kSchedules = "std/schedules.tn";

/// A function, and the arguments that the block gives it, each with its name.
struct Rule {
  Symbol function;
  std::vector<Argument> arguments;
  Span site;

  /// Whether the function has that parameter, and the block leaves it open.
  bool lacks(std::string_view name) const;
};

/// The optimiser or the schedule that `written` names: a function of `module`, or else one of the standard library.
/// Throws a `Diagnostic` if there is none or the arguments do not fit; gives nothing if that has been reported.
std::optional<Rule> read_optimizer(const Program& program, const Expression& written, Expander& expander);
std::optional<Rule> read_schedule(const Program& program, const Expression& written, Expander& expander);

/// The optimiser of a block that names none.
Rule default_optimizer(const Program& program, Span site);

/// The optimiser's `lr`, as the block or the default has it, or `None` if it has no such parameter.
Object base_rate(const Rule& optimizer, Expander& expander);

/// What the schedule multiplies the rate by at `step`, an f64 scalar that counts from 1 to `steps`, as an f64 scalar.
Object rate_factor(const Rule& schedule, Expander& expander, Value step, int64_t steps);

/// One parameter at one step.
struct Descent {
  std::string name;  ///< Starts the names of the optimiser's states.
  Value weight;
  Value gradient;
  Value step;  ///< As for `rate_factor`.
  Value rate;  ///< An f64 scalar.
};

/// The weight after the step.
Object next_weight(const Rule& optimizer, Expander& expander, const Descent& descent);

}  // namespace tenon::lang
