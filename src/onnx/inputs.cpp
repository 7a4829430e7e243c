#include "onnx/inputs.h"

#include "onnx/tensors.h"
#include "support/error.h"

namespace tenon::onnx {
namespace {

/// Whether the name is one of those that exporters write for a size that has none.
bool is_unnamed(std::string_view name) { return name.empty() || name == "?" || name == "-1" || name == "None"; }

bool admits(const Type& type, const Tensor& value) {
  if (value.dtype() != type.dtype || value.extents().size() != type.shape.size()) return false;
  for (int axis = 0; axis < type.rank(); ++axis) {
    if (equal(type.shape[axis], value.extents()[axis]) == Truth::no) return false;
  }
  return true;
}

}  // namespace

InputTypes::InputTypes(const std::vector<ValueInfoProto>& inputs) {
  for (const ValueInfoProto& input : inputs) {
    if (!input.shape) continue;
    for (const Dimension& dimension : *input.shape) names_.emplace(dimension.name);
  }
}

Type InputTypes::type_of(const ValueInfoProto& input, const std::optional<Tensor>& value) {
  if (value && !input.shape) return {value->dtype(), shape_of(value->extents())};
  if (input.kind != "tensor") fail("it is a {}, and only tensors are supported", input.kind);
  Type type{dtype_of(input.data_type)};
  if (!input.shape) fail("it declares no shape, and at least its number of axes must be known");
  for (size_t axis = 0; axis < input.shape->size(); ++axis) type.shape.push_back(size_of(input, axis));
  if (const std::optional<Extents> extents = static_extents(type.shape)) byte_count(type.dtype, *extents);
  if (value && !admits(type, *value)) {
    fail("it is declared as {}, but its initializer is {}", to_string(type),
         describe(value->dtype(), value->extents()));
  }
  return type;
}

Size InputTypes::size_of(const ValueInfoProto& input, size_t axis) {
  const Dimension& dimension = (*input.shape)[axis];
  if (dimension.value && *dimension.value >= 0) return *dimension.value;
  if (!is_unnamed(dimension.name)) return Size::symbol(std::string(dimension.name));
  std::string name = fmt::format("{}.{}", input.name, axis);
  while (!names_.insert(name).second) name += '\'';
  return Size::symbol(std::move(name));
}

}  // namespace tenon::onnx
