// Operators that a plugin or a Python program supplies, for `extern fn` and for ONNX nodes.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ops/value.h"

namespace tenon {

/// A compile-time argument: one value, or a list of values of one kind.
struct CustomAttribute {
  enum class Kind : uint8_t { flag, integer, real, text, tensor };

  std::string name;
  Kind kind = Kind::integer;
  bool is_list = false;
  Shape integers;  ///< Also of flags. They may be formulas for a shape rule, and are numbers in a run.
  std::vector<double> reals;
  std::vector<std::string> texts;
  Tensor tensor;
};
using CustomAttributes = std::vector<CustomAttribute>;

/// A type of which some sizes may depend on data.
struct OpenType {
  DType dtype = DType::f32;
  std::vector<std::optional<Size>> sizes;
};

/// Its functions are pure, may be called by several threads at once, and may throw an `Error`.
struct CustomOperator {
  /// One size of one result.
  struct Axis {
    size_t result;
    size_t axis;
  };
  /// Fills `results`, which start as zeros.
  using Work = std::function<void(std::span<const Tensor> inputs, const CustomAttributes&, std::span<Tensor> results)>;

  std::string domain;
  std::string name;
  /// If there is one, gives the results' types, of which the model asks for `wanted`. It may add requirements.
  std::function<std::vector<OpenType>(Graph&, std::span<const Type> inputs, const CustomAttributes&, size_t wanted)>
      shape_rule;
  /// Gives the sizes that depend on data, if it can.
  std::function<Extents(std::span<const Tensor> inputs, const CustomAttributes&, std::span<const Axis> open)> measure;
  Work compute;
  Work gradient;  ///< As in `Routine`.
};
using CustomOperators = std::vector<std::shared_ptr<const CustomOperator>>;

/// Adds an operator, or throws an `Error` if another has its domain and name.
void add_operator(CustomOperators& operators, std::shared_ptr<const CustomOperator> added);
/// The operator with that domain and name, or null.
std::shared_ptr<const CustomOperator> find_custom(const CustomOperators& operators, std::string_view domain,
                                                  std::string_view name);

/// The types that the operator's shape rule gives. It is an `Error` if it has none.
std::vector<OpenType> ruled_types(Graph& graph, const CustomOperator& custom, const std::vector<Value>& inputs,
                                  const CustomAttributes& attributes, size_t wanted);

/// Appends a use of the operator, whose results have `types`.
std::vector<Value> apply_custom(Graph& graph, const std::shared_ptr<const CustomOperator>& custom,
                                const std::vector<Value>& inputs, const CustomAttributes& attributes,
                                const std::vector<OpenType>& types);

}  // namespace tenon
