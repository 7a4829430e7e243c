#include "onnx/operators.h"

#include <unordered_map>

namespace tenon::onnx {
namespace {

std::unordered_map<std::string_view, const Operator*> index_operators() {
  std::unordered_map<std::string_view, const Operator*> index;
  for (const auto family : {activation_operators, attention_operators, control_operators, creation_operators,
                            elementwise_operators, indexing_operators, linear_operators, loss_operators,
                            movement_operators, normalization_operators, pooling_operators, quantization_operators,
                            reduction_operators, resize_operators, sequence_operators, sorting_operators}) {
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

}  // namespace tenon::onnx
