// The one table of operator cases, each with its expected result, for the interpreter and every back end.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "ops/value.h"

namespace tenon::test {

/// A tensor with the given elements. A long double holds every 64-bit integer.
Tensor tensor(DType dtype, Extents extents, const std::vector<long double>& elements);
/// A tensor of one axis.
Tensor list(DType dtype, const std::vector<long double>& elements);
/// An f32 tensor that holds 0, 1, 2 and so on.
Tensor counting(Extents extents);

using Values = const std::vector<Value>&;

/// How a case's operands enter its graph, from the least known at compile time to the most.
enum class Form : uint8_t {
  symbolic,  ///< As inputs with a symbol of its own for each size.
  fixed,     ///< As inputs of known sizes.
  weights,   ///< As constants, but for the first.
  folded,    ///< As constants.
};

/// An operation, its operands, and what it must give.
struct OperatorCase {
  std::string name;
  std::function<Value(Values)> operation;
  std::vector<Tensor> operands;
  Tensor result;
  double tolerance = 0;              ///< On each element. With none, the bits must agree, apart from those of a NaN.
  std::string error;                 ///< If not empty, a part of the message with which the run must fail.
  Form first_form = Form::symbolic;  ///< The least that the operation must know.
};
using OperatorCases = std::vector<OperatorCase>;

/// Every case.
const OperatorCases& operator_cases();
/// The table's parts.
void add_map_cases(OperatorCases& cases);
void add_movement_cases(OperatorCases& cases);
void add_sum_cases(OperatorCases& cases);

/// Runs a graph on inputs in its own order.
using Runner = std::function<std::vector<Tensor>(const Graph&, const std::vector<Tensor>&)>;

/// What `run` gets wrong about the case in any of its forms, or nothing.
std::string check(const OperatorCase& example, const Runner& run);
/// The same for one form.
std::string check(const OperatorCase& example, Form form, const Runner& run);

}  // namespace tenon::test
