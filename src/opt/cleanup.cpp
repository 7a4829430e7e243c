// Common subexpressions and dead code.
#include <unordered_map>

#include "ir/print.h"
#include "ir/rewrite.h"
#include "opt/passes.h"

namespace tenon {
namespace {

/// Bytes that are equal for two nodes just if they compute the same. Constants are the same only if they share their
/// data: two weights that happen to be equal must not change the kernels.
std::string identity_of(const Node& node) {
  std::vector<uint64_t> words = {static_cast<uint64_t>(node.op),
                                 static_cast<uint64_t>(node.function),
                                 static_cast<uint64_t>(node.composite),
                                 static_cast<uint64_t>(node.type.dtype),
                                 node.scalar.bits,
                                 node.strict,
                                 static_cast<uint64_t>(hints_of(node.origin).replica),
                                 reinterpret_cast<uintptr_t>(node.tensor.data()),
                                 reinterpret_cast<uintptr_t>(node.control.get()),
                                 reinterpret_cast<uintptr_t>(node.external.get()),
                                 node.operands.size(),
                                 node.integers.size(),
                                 node.sizes.size(),
                                 node.shape().size()};
  for (const NodeId operand : node.operands) words.push_back(operand.index);
  words.insert(words.end(), node.integers.begin(), node.integers.end());
  for (const Size& size : node.sizes) words.push_back(size.hash());
  for (const Size& size : node.shape()) words.push_back(size.hash());
  return std::string(reinterpret_cast<const char*>(words.data()), words.size() * sizeof(uint64_t)) + node.message +
         (node.body ? print(*node.body, {.origins = false}) : "");
}

}  // namespace

Graph eliminate_common_subexpressions(const Graph& graph) {
  std::unordered_map<std::string, NodeId> seen;
  return rewrite(graph, [&](Rewriting& rewriting, NodeId id) {
    Node node = rewriting.carry(id);
    NodeId& first = seen[identity_of(node)];
    if (!first.valid()) first = rewriting.to.add(std::move(node));
    return first;
  });
}

Graph eliminate_dead_code(const Graph& graph) {
  return rewrite(graph, [](Rewriting& rewriting, NodeId id) { return rewriting.to.add(rewriting.carry(id)); });
}

}  // namespace tenon
