// The types of a model's inputs, from what it declares.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "ir/type.h"
#include "onnx/proto.h"

namespace tenon::onnx {

/// Gives each named size the symbol of its name, and each unnamed one a symbol of its own.
class InputTypes {
 public:
  explicit InputTypes(const std::vector<ValueInfoProto>& inputs);

  /// The type of `input`, whose default is `value`, or an `Error` if it is not a tensor of known rank.
  Type type_of(const ValueInfoProto& input, const std::optional<Tensor>& value);

 private:
  Size size_of(const ValueInfoProto& input, size_t axis);

  std::set<std::string, std::less<>> names_;
};

}  // namespace tenon::onnx
