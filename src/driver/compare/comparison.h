// Holding a compiled model, value by value, to the interpreter or to values that another runtime saved.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "driver/compare/deviation.h"
#include "driver/compare/non_finite.h"
#include "driver/options.h"
#include "ir/blueprint.h"

namespace tenon {

struct CompareOptions {
  std::optional<double> relative;  ///< By default it follows the model's coarsest type of float.
  double absolute = 1e-6;
  /// The expected values, under the model's names for them. Without any, the interpreter gives them.
  std::optional<std::vector<NamedTensor>> saved;
};

/// A value of the model.
struct Site {
  std::string name;  ///< Empty if the model gives it none.
  Source source;
};

/// How one value came out.
struct ComparedValue {
  Site site;
  DType dtype = DType::f32;
  Extents extents;
  /// Whether compiled code stored it. If not, it is what the interpreter makes of the nearest values that were stored.
  bool is_stored = true;
  Deviation total;  ///< From what was expected.
  /// What the nodes since the last compared values add: its error when both sides start from the same ones.
  Deviation own;
};

/// Why a value is not what was expected.
enum class Blame : uint8_t {
  compiled,   ///< Compiled code and the interpreter disagree on the same operands.
  meaning,    ///< The interpreter and the saved values do.
  inherited,  ///< It magnifies, or adds to, errors that were within the tolerance.
};

struct Difference {
  ComparedValue value;  ///< The first that is outside the tolerance.
  Blame blame = Blame::inherited;
  Site culprit;               ///< That value or, for compiled code, perhaps one that was computed on the way to it.
  Deviation error;            ///< The culprit's: its own, unless it is inherited.
  std::vector<Site> stretch;  ///< The nodes between the nearest values that both sides had and the one to blame.
  std::optional<ComparedValue> largest_before;  ///< Of an inherited error: the earlier value that added most.
};

/// Where a NaN or an infinity first appears.
struct Birth {
  NonFinite kind = NonFinite::nan;
  Site site;
  std::string detail;
  std::string output;      ///< The first that it reaches, if any.
  bool feeds_nan = false;  ///< Whether the node of the birth before this one reads it.
};

struct Comparison {
  Tolerance tolerance;
  bool is_against_saved = false;
  std::string quantization;  ///< Of the compiled side, if any. Then by default no finite error is a difference.
  std::vector<ComparedValue> values;  ///< In the model's order.
  std::vector<ComparedValue> outputs;
  std::optional<Difference> difference;
  std::vector<Birth> births;
  std::vector<std::string> unmatched;  ///< Saved values that the model lacks, or that no output needs.
};

/// Compiles the model as `options` say, runs it once, and compares what each step stored. A loop counts as one node,
/// and so does a branch unless it is to blame. Throws an `Error` if a run fails, or if no saved value is one of the
/// model's.
Comparison compare_model(const Blueprint& blueprint, const CompileOptions& options, std::span<const NamedTensor> feeds,
                         const CompareOptions& criteria);

}  // namespace tenon
