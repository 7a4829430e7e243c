// The table of operators. Each is one function, in the file of its family under operators/.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "onnx/call.h"

namespace tenon::onnx {

/// An operator of every opset version, and the function that writes it with the operations of src/ops.
class Operator {
 public:
  /// `name` is prefixed by the domain and a dot, unless that is the default.
  constexpr Operator(std::string_view name, Value (*one)(Call&)) : name_(name), one_(one) {}
  constexpr Operator(std::string_view name, Results (*several)(Call&)) : name_(name), several_(several) {}

  std::string_view name() const { return name_; }
  /// Adds the operator's nodes to the graph, and gives its outputs.
  Results apply(Call& call) const { return one_ != nullptr ? Results{one_(call)} : several_(call); }

 private:
  std::string_view name_;
  Value (*one_)(Call&) = nullptr;
  Results (*several_)(Call&) = nullptr;
};

/// The operator, or null if it is not supported.
const Operator* find_operator(std::string_view domain, std::string_view name);
/// The name of every operator, in order.
std::vector<std::string_view> operator_names();

/// The families.
std::span<const Operator> activation_operators();
std::span<const Operator> attention_operators();
std::span<const Operator> control_operators();
std::span<const Operator> creation_operators();
std::span<const Operator> elementwise_operators();
std::span<const Operator> feature_operators();
std::span<const Operator> indexing_operators();
std::span<const Operator> linear_attention_operators();
std::span<const Operator> linear_operators();
std::span<const Operator> lookup_operators();
std::span<const Operator> loss_operators();
std::span<const Operator> microsoft_attention_operators();
std::span<const Operator> microsoft_fused_operators();
std::span<const Operator> microsoft_grouped_attention_operators();
std::span<const Operator> microsoft_normalization_operators();
std::span<const Operator> microsoft_quantized_operators();
std::span<const Operator> microsoft_weight_operators();
std::span<const Operator> movement_operators();
std::span<const Operator> normalization_operators();
std::span<const Operator> pooling_operators();
std::span<const Operator> quantization_operators();
std::span<const Operator> random_operators();
std::span<const Operator> recurrent_operators();
std::span<const Operator> reduction_operators();
std::span<const Operator> region_operators();
std::span<const Operator> resize_operators();
std::span<const Operator> sampling_operators();
std::span<const Operator> selection_operators();
std::span<const Operator> sequence_operators();
std::span<const Operator> signal_operators();
std::span<const Operator> sorting_operators();
std::span<const Operator> string_operators();
std::span<const Operator> suppression_operators();
std::span<const Operator> training_operators();
std::span<const Operator> tree_operators();

}  // namespace tenon::onnx
