// An `expr` formula by itself, as `tenon expr` and `tenon.expr` apply it.
#pragma once

#include <span>
#include <string_view>

#include "driver/model.h"

namespace tenon {

/// The graph of the formula `text` over `count` inputs of f32[rows, width].
Graph formula_graph(std::string_view text, size_t count);

/// A compiled formula, which serves arrays of every shape.
class Formula {
 public:
  /// Compiles what `formula_graph` gave.
  Formula(const Graph& graph, const CompileOptions& options) : model_(graph, options) {}

  const Model& model() const { return model_; }

  /// The result for one array for each input. They must have one shape, and are converted to f32.
  Tensor apply(std::span<const Tensor> inputs) const;

 private:
  Model model_;
};

}  // namespace tenon
