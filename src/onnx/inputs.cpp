#include "onnx/inputs.h"

#include "onnx/tensors.h"
#include "support/error.h"

namespace tenon::onnx {
namespace {

/// Whether the name is one of those that exporters write for a size that has none.
bool is_unnamed(std::string_view name) { return name.empty() || name == "?" || name == "-1" || name == "None"; }

/// Whether the name starts as those of Tenon's own symbols do.
bool is_reserved(std::string_view name) { return name.starts_with(kBoundMark) || name.starts_with('$'); }

/// Those of a value of the port, without the axis that holds each string.
Extents extents_of(const Port& port, const Tensor& value) {
  Extents extents = value.extents();
  if (port.is_text && !extents.empty()) extents.pop_back();
  return extents;
}

bool admits(const Port& port, const Tensor& value) {
  const Extents extents = extents_of(port, value);
  if (value.dtype() != port.type.dtype || extents.size() != port.type.shape.size()) return false;
  for (int axis = 0; axis < port.type.rank(); ++axis) {
    if (equal(port.type.shape[axis], extents[axis]) == Truth::no) return false;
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

Port InputTypes::port_of(const ValueInfoProto& info, const std::optional<Tensor>& value) {
  Port port{.name = std::string(info.name), .has_default = value.has_value(), .is_text = info.data_type == kStringType};
  if (value && !info.shape) {
    port.type = {value->dtype(), shape_of(extents_of(port, *value))};
    return port;
  }
  if (info.kind != "tensor") fail("it is a {}, which is not supported", info.kind);
  if (port.is_text && info.is_sequence) fail("it is a sequence of strings, which is not supported");
  port.type.dtype = port.is_text ? DType::u8 : dtype_of(info.data_type);
  port.is_sequence = info.is_sequence;
  port.is_optional = info.is_optional;
  // The tensors of a sequence may differ in any size, whatever is declared.
  port.has_rank = info.shape && !info.is_sequence;
  for (size_t axis = 0; port.has_rank && axis < info.shape->size(); ++axis)
    port.type.shape.push_back(size_of(info, axis));
  if (const std::optional<Extents> extents = static_extents(port.type.shape)) byte_count(port.type.dtype, *extents);
  if (value && (!port.is_single() || !admits(port, *value))) {
    fail("it is declared as {}, but its initializer is {}", describe(port), describe(value->dtype(), value->extents()));
  }
  return port;
}

Type InputTypes::free_type(const std::string& name, DType dtype, int rank) {
  Type type{dtype};
  while (type.rank() < rank) type.shape.push_back(unnamed(name, type.shape.size()));
  return type;
}

Size InputTypes::unnamed(std::string_view name, size_t axis) {
  std::string symbol = fmt::format("{}{}.{}", is_reserved(name) ? "_" : "", name, axis);
  while (!names_.insert(symbol).second) symbol += '\'';
  return Size::symbol(std::move(symbol));
}

Size InputTypes::size_of(const ValueInfoProto& info, size_t axis) {
  const Dimension& dimension = (*info.shape)[axis];
  if (dimension.value && *dimension.value >= 0) return *dimension.value;
  if (is_unnamed(dimension.name)) return unnamed(info.name, axis);
  return Size::symbol(fmt::format("{}{}", is_reserved(dimension.name) ? "size " : "", dimension.name));
}

}  // namespace tenon::onnx
