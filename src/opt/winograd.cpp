// Choosing Winograd's form for convolutions. It changes rounding, so the choice rests on the weights' shape alone.
#include "ops/winograd.h"

#include "ir/rewrite.h"
#include "ops/linear.h"
#include "ops/movement.h"
#include "opt/passes.h"

namespace tenon {
namespace {

/// With fewer channels, the transforms cost more than the products that they save.
constexpr int64_t kFewestChannels = 16;
/// Larger tiles make the weights four times as large. Layers with more pairs of channels than this work on small
/// images, where reading such weights would take longer than the products.
constexpr int64_t kMostPairsForLargeTiles = 256 * 256;

/// The side of the output tiles, if the form suits the convolution.
std::optional<int64_t> tile_side(const Graph& graph, const Node& node) {
  if (!node.is(Composite::conv) || node.strict || node.type.dtype != DType::f32 || node.type.rank() != 4)
    return std::nullopt;
  const Node& weights = graph.operand(node, 1);
  const Convolution convolution = convolution_of(node);
  const Extents ones = {1, 1};
  if (weights.op != Op::constant || convolution.groups != 1 || convolution.strides != ones ||
      convolution.dilations != ones)
    return std::nullopt;
  const Extents& sizes = weights.tensor.extents();
  if (sizes[2] != 3 || sizes[3] != 3 || std::min(sizes[0], sizes[1]) < kFewestChannels) return std::nullopt;
  return sizes[0] * sizes[1] <= kMostPairsForLargeTiles ? 4 : 2;
}

}  // namespace

Graph use_winograd(const Graph& graph) {
  return rewrite(graph, [](Rewriting& rewriting, NodeId id) {
    Node node = rewriting.carry(id);
    const std::optional<int64_t> side = tile_side(rewriting.to, node);
    if (!side) return rewriting.to.add(std::move(node));
    const Convolution convolution = convolution_of(node);
    const Value x = move_axis({&rewriting.to, node.operands[0]}, 1, -1);
    return move_axis(winograd_conv(x, {&rewriting.to, node.operands[1]}, convolution.before, convolution.after, *side),
                     -1, 1)
        .id;
  });
}

}  // namespace tenon
