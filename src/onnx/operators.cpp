#include "onnx/operators.h"

#include <algorithm>
#include <unordered_map>

#include "support/error.h"

namespace tenon::onnx {
namespace {

std::unordered_map<std::string_view, const Operator*> index_operators() {
  std::unordered_map<std::string_view, const Operator*> index;
  for (const auto family :
       {activation_operators,  attention_operators,     control_operators,          creation_operators,
        elementwise_operators, indexing_operators,      linear_operators,           loss_operators,
        movement_operators,    normalization_operators, pooling_operators,          quantization_operators,
        recurrent_operators,   reduction_operators,     resize_operators,           sequence_operators,
        sorting_operators,     feature_operators,       region_operators,           sampling_operators,
        signal_operators,      training_operators,      linear_attention_operators, random_operators,
        tree_operators,        selection_operators,     lookup_operators,           string_operators,
        suppression_operators}) {
    for (const Operator& entry : family()) index.emplace(entry.name(), &entry);
  }
  for (const auto family :
       {microsoft_attention_operators, microsoft_fused_operators, microsoft_grouped_attention_operators,
        microsoft_normalization_operators, microsoft_quantized_operators, microsoft_weight_operators}) {
    for (const Operator& entry : family()) index.emplace(entry.name(), &entry);
  }
  return index;
}

}  // namespace

const Operator* find_operator(std::string_view domain, std::string_view name) {
  static const auto kIndex = index_operators();
  const auto found = domain.empty() ? kIndex.find(name) : kIndex.find(std::string(domain) + "." + std::string(name));
  return found == kIndex.end() ? nullptr : found->second;
}

std::vector<std::string_view> operator_names() {
  std::vector<std::string_view> names;
  for (const auto& [name, entry] : index_operators()) names.push_back(name);
  std::ranges::sort(names);
  return names;
}

Results Call::apply_standard(std::string_view name, Results inputs, const std::vector<AttributeProto>& attributes,
                             std::initializer_list<std::string_view> shared) {
  constexpr int64_t kOpset = 21;
  const Operator* standard = find_operator("", name);
  if (standard == nullptr) fail("it needs the operator {}, which is not supported", name);
  Call inner = *this;
  inner.opset_ = kOpset;
  inner.inputs_ = std::move(inputs);
  std::erase_if(inner.attributes_, [&](const auto& entry) { return std::ranges::count(shared, entry.first) == 0; });
  for (const AttributeProto& attribute : attributes) inner.attributes_[attribute.name] = &attribute;
  ignore(shared);
  return standard->apply(inner);
}

}  // namespace tenon::onnx
