#include "onnx/custom.h"

#include "support/error.h"

namespace tenon::onnx {
namespace {

CustomAttribute convert(std::string_view name, const AttributeProto& proto, Call& call) {
  using From = AttributeProto::Kind;
  using To = CustomAttribute::Kind;
  CustomAttribute attribute{.name = std::string(name), .is_list = proto.kind >= From::reals};
  if (proto.kind == From::integer || proto.kind == From::integers) {
    attribute.integers = attribute.is_list ? shape_of(proto.integers) : Shape{proto.integer};
  } else if (proto.kind == From::real || proto.kind == From::reals) {
    attribute.kind = To::real;
    attribute.reals.assign(proto.reals.begin(), proto.reals.end());
    if (!attribute.is_list) attribute.reals = {proto.real};
  } else if (proto.kind == From::text || proto.kind == From::texts) {
    attribute.kind = To::text;
    attribute.texts.assign(proto.texts.begin(), proto.texts.end());
    if (!attribute.is_list) attribute.texts = {std::string(proto.text)};
  } else if (proto.kind == From::tensor && !call.holds_strings(name)) {
    attribute.kind = To::tensor;
    attribute.tensor = call.tensor(name).clone();
  } else {
    fail("its attribute '{}' is of a kind that a plugin's operator cannot take", name);
  }
  return attribute;
}

}  // namespace

Results apply_custom(const std::shared_ptr<const CustomOperator>& custom, Call& call, const Attributes& attributes) {
  size_t count = call.input_count();
  while (count > 0 && !call.has(count - 1)) --count;
  std::vector<Value> inputs;
  for (size_t position = 0; position < count; ++position) inputs.push_back(call.input(position));
  CustomAttributes converted;
  for (const auto& [name, proto] : attributes) converted.push_back(convert(name, *proto, call));
  const std::vector<OpenType> types = ruled_types(call.graph(), *custom, inputs, converted, call.output_count());
  const std::vector<Value> results = tenon::apply_custom(call.graph(), custom, inputs, converted, types);
  return {results.begin(), results.end()};
}

}  // namespace tenon::onnx
