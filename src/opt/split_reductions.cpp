// Giving a long reduction more workgroups than it has results.
#include <algorithm>
#include <bit>

#include "ir/rewrite.h"
#include "ops/movement.h"
#include "ops/reduction.h"
#include "opt/gpu_passes.h"

namespace tenon {
namespace {

/// A second launch pays from this many elements on, and is taken for any number that only a run knows.
constexpr int64_t kFewestElements = 1 << 20;
/// The rows, or the columns, that fill a GPU by themselves.
constexpr int64_t kEnoughRows = 128;
constexpr int64_t kEnoughColumns = 8192;
/// Fusion keeps a reduction of more terms than this apart from the one after it.
constexpr int64_t kShortestPart = 64;
/// Parts of a row stay whole vectors.
constexpr int64_t kRowStep = 8;

/// The parts to cut the node's axis into.
int64_t parts_of(const Graph& graph, const Node& node) {
  if (node.op != Op::reduce || node.strict) return 1;
  const bool is_row = node.axis() == node.type.rank() - 1;
  const std::optional<int64_t> results = product(node.shape()).constant();
  const Size& length = graph.operand(node).shape()[node.axis()];
  if (!results || *results == 0 || *results >= (is_row ? kEnoughRows : kEnoughColumns)) return 1;
  if (!length.constant()) return *results == 1 ? 8 * kEnoughRows : 1;
  if (length.offset() < kFewestElements / *results) return 1;
  const int64_t wanted = 8 * (is_row ? kEnoughRows : kEnoughColumns) / *results;
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(std::min(wanted, length.offset() / kShortestPart))));
}

}  // namespace

Graph split_reductions(const Graph& graph) {
  return rewrite(graph, [](Rewriting& rewriting, NodeId id) {
    Node node = rewriting.carry(id);
    const int64_t parts = parts_of(rewriting.to, node);
    if (parts <= 1) return rewriting.to.add(std::move(node));
    const Value x{&rewriting.to, node.operands[0]};
    const int axis = node.axis();
    const Size length = round_up(ceil_div(x.size(axis), parts), axis == x.rank() - 1 ? kRowStep : 1);
    Shape after(x.rank(), 0);
    after[axis] = parts * length - x.size(axis);
    Shape shape = x.shape();
    shape[axis] = length;
    shape.insert(shape.begin() + axis, parts);
    const Value whole = pad(x, Shape(x.rank(), 0), after, identity_of(node.function, x.dtype()));
    const Value partial = reduce(node.function, reshape(whole, shape), {{axis + 1}});
    return reduce(node.function, partial, {{axis}, true}).id;
  });
}

}  // namespace tenon
