// One element of a tensor as far as it is known at compile time, and the scalar functions of such elements.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ir/graph.h"

namespace tenon {

/// A constant, a formula of sizes, or, with neither, a value that depends on run-time data.
struct KnownElement {
  std::optional<Scalar> scalar;
  std::optional<Size> numerator;
  /// Other than 1 only in a float. Unless it is a power of two the float is rounded, and only its whole part is exact.
  Size denominator = 1;
  /// What must hold for the formula to give the element's value.
  std::vector<Requirement> conditions;

  bool known() const { return scalar || numerator; }
  /// The value, if it is a whole number.
  std::optional<Size> whole() const;
};

/// The i64 element with the value `size`.
KnownElement known_size(const Size& size);

/// `function` of elements of type `operand` (after the condition, for `select`), giving one of type `result`.
KnownElement compute_known(Function function, DType operand, DType result, std::span<const KnownElement> operands);

}  // namespace tenon
