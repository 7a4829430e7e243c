#include "onnx/operators/forms.h"

#include <algorithm>
#include <iterator>

#include "ir/block.h"
#include "onnx/ragged.h"

namespace tenon::onnx {
namespace {

/// How often the node reads `name`, itself or in its subgraphs.
int64_t readings(const NodeProto& node, std::string_view name) {
  int64_t count = std::ranges::count(node.inputs, name);
  for (const AttributeProto& attribute : node.attributes) {
    if (attribute.graph) count += std::ranges::count(attribute.graph->captures, name);
  }
  return count;
}

/// The output of `node` that is its input `name` with tensors appended, or else no name.
std::string_view appended(const NodeProto& node, std::string_view name) {
  const size_t input = std::ranges::find(node.inputs, name) - node.inputs.begin();
  if (!node.domain.empty() || readings(node, name) != 1 || input == node.inputs.size() || node.outputs.empty())
    return "";
  if (node.op_type == "Loop" && input >= 2 && input - 2 < node.outputs.size() && node.attributes.size() == 1) {
    const GraphProto* body = node.attributes[0].graph.get();
    return body != nullptr && only_appends(*body, input, input - 1) ? node.outputs[input - 2] : "";
  }
  const bool has_position = node.inputs.size() > 2 && !node.inputs[2].empty();
  const bool appends = node.op_type == "Identity" || (node.op_type == "SequenceInsert" && !has_position);
  return appends && input == 0 ? node.outputs[0] : "";
}

}  // namespace

Value tensor_in(const Datum& datum, std::string_view what) {
  const Value* value = std::get_if<Value>(&datum);
  if (value == nullptr) fail("its {} must be a tensor of numbers, but is {}", what, describe(datum));
  return *value;
}

Results made_ragged(Graph& graph, Results results, const RaggedTypes& types) {
  for (size_t position = 0; position < types.size(); ++position) {
    if (types[position]) results[position] = as_ragged(graph, results[position], *types[position]);
  }
  return results;
}

Values flattened(std::span<const Datum> data) {
  Values values;
  for (const Datum& datum : data) std::ranges::copy(tensors_in(datum), std::back_inserter(values));
  return values;
}

Results regrouped(Results pattern, const Values& values) {
  auto next = values.begin();
  for (Datum& datum : pattern) {
    for (Value* place : places_in(datum)) *place = *next++;
  }
  return pattern;
}

Form::Form(const Datum& datum, int64_t first_inner)
    : kind(datum.index()),
      tensors(tensors_in(datum).size()),
      is_sequence(onnx::is_sequence(datum)),
      is_ragged(std::holds_alternative<Ragged>(datum)),
      items(is_sequence ? item_type(datum) : std::nullopt) {
  if (!items) return;
  for (std::optional<Size>& size : items->sizes) {
    if (size && latest_symbol(*size) >= first_inner) size.reset();
  }
}

std::optional<ItemType> meeting(const Form& first, const Form& second) {
  if (first.kind == second.kind && first.tensors == second.tensors && !first.is_ragged) return std::nullopt;
  std::optional<ItemType> type;
  if (first.is_sequence && second.is_sequence) {
    if (first.tensors == 0) type = second.items;
    if (second.tensors == 0) type = first.items;
    if (first.items && second.items) type = common_type(*first.items, *second.items);
  }
  if (!type) throw VaryingType("sequences or optionals differ");
  return type;
}

bool only_appends(const GraphProto& body, size_t input, size_t output) {
  if (input >= body.inputs.size() || output >= body.outputs.size()) return false;
  const auto uses = [&](std::string_view name) {
    int64_t count = std::ranges::count(body.outputs, name, &ValueInfoProto::name);
    for (const NodeProto& node : body.nodes) count += readings(node, name);
    return count;
  };
  std::string_view name = body.inputs[input].name;
  for (const NodeProto& node : body.nodes) {
    if (readings(node, name) == 0) continue;
    if (uses(name) != 1) return false;
    name = appended(node, name);
    if (name.empty()) return false;
  }
  return name == body.outputs[output].name && uses(name) == 1;
}

}  // namespace tenon::onnx
