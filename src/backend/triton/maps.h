// The scalar functions in Triton.
#pragma once

#include <vector>

#include "backend/torch/module.h"
#include "backend/triton/kernel_text.h"

namespace tenon::triton {

/// Whether a kernel can compute the map exactly.
bool has_code(const Node& node);

/// Writes maps into one kernel, and the functions that they call into the module.
struct Maps {
  /// The map `node` of operands of `dtype`. An integer that is divided by zero gives anything.
  Element apply(const Node& node, DType dtype, const std::vector<Element>& operands) const;
  /// `function`, which keeps the type, of two elements.
  Element combine(Function function, DType dtype, const Element& left, const Element& right) const;
  /// `formula`, a graph of scalar fills and maps, of the arguments.
  Element apply(const Graph& formula, const std::vector<Element>& arguments) const;

  torch::Module& module;
  KernelText& kernel;
};

/// `value` everywhere.
inline Element constant_element(Scalar value) { return {filled(value), {}, value}; }

}  // namespace tenon::triton
