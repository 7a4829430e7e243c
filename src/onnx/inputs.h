// A model's inputs and outputs, from what it declares.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "ir/blueprint.h"
#include "onnx/proto.h"

namespace tenon::onnx {

/// Gives each named size the symbol of its name, and each unnamed one a symbol of its own.
class InputTypes {
 public:
  explicit InputTypes(const std::vector<ValueInfoProto>& inputs);

  /// The port of an input whose default is `value`, or of an output, or an `Error` if it is of a kind that has none.
  Port port_of(const ValueInfoProto& info, const std::optional<Tensor>& value = std::nullopt);
  /// A type of free sizes for the graph's input called `name`.
  Type free_type(const std::string& name, DType dtype, int rank);
  /// A symbol of its own for an axis of the input called `name`.
  Size unnamed(std::string_view name, size_t axis);

 private:
  Size size_of(const ValueInfoProto& info, size_t axis);

  std::set<std::string, std::less<>> names_;
};

}  // namespace tenon::onnx
