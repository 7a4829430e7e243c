// Choosing Winograd's form for convolutions. It changes rounding, so the choice rests on what the model fixes.
#include "ops/winograd.h"

#include "ir/rewrite.h"
#include "ops/linear.h"
#include "ops/movement.h"
#include "ops/prepared.h"
#include "opt/passes.h"

namespace tenon {
namespace {

/// With fewer channels, the transforms cost more than the products that they save.
constexpr int64_t kFewestChannels = 16;
/// Larger tiles make the weights four times as large. Layers with more pairs of channels than this work on small
/// images, where reading such weights would take longer than the products.
constexpr int64_t kMostPairsForLargeTiles = 256 * 256;

/// Weights that change are transformed in every run, which an image of this many pixels pays for, or a batch in training.
constexpr int64_t kFewestPixels = 400;

bool has_backward_pass(const Graph& graph) {
  for (int32_t index = 0; index < graph.size(); ++index) {
    if (hints_of(graph[{index}].origin).replica > 0) return true;
  }
  return false;
}

/// The side of the output tiles, if the form suits the convolution.
std::optional<int64_t> tile_side(const Graph& graph, const Node& node, bool trains) {
  if (!node.is(Composite::conv) || node.strict || node.type.dtype != DType::f32 || node.type.rank() != 4)
    return std::nullopt;
  const Node& weights = graph.operand(node, 1);
  const Convolution convolution = convolution_of(node);
  const Extents ones = {1, 1};
  const bool pays = weights.op == Op::constant || trains ||
                    at_most(kFewestPixels, node.shape()[2] * node.shape()[3]) == Truth::yes;
  const std::optional<Extents> extents = static_extents(weights.shape());
  if (!pays || !extents || weights.type.dtype != DType::f32 || convolution.groups != 1 || convolution.strides != ones ||
      convolution.dilations != ones)
    return std::nullopt;
  const Extents& sizes = *extents;
  if (sizes[2] != 3 || sizes[3] != 3 || std::min(sizes[0], sizes[1]) < kFewestChannels) return std::nullopt;
  return sizes[0] * sizes[1] <= kMostPairsForLargeTiles ? 4 : 2;
}

}  // namespace

Graph use_winograd(const Graph& graph) {
  const std::vector<bool> is_constant = constant_nodes(graph);
  const bool trains = has_backward_pass(graph);
  return rewrite(graph, [&](Rewriting& rewriting, NodeId id) {
    Node node = rewriting.carry(id);
    // A constant that did not fold, such as a quantised one, must stay as small as it is.
    const bool is_unfolded = node.is(Composite::conv) && is_constant[graph[id].operands[1].index] &&
                             graph.operand(graph[id], 1).op != Op::constant;
    const std::optional<int64_t> side = is_unfolded ? std::nullopt : tile_side(rewriting.to, node, trains);
    if (!side) return rewriting.to.add(std::move(node));
    const Convolution convolution = convolution_of(node);
    const Value x = move_axis({&rewriting.to, node.operands[0]}, 1, -1);
    return move_axis(winograd_conv(x, {&rewriting.to, node.operands[1]}, convolution.before, convolution.after, *side),
                     -1, 1)
        .id;
  });
}

}  // namespace tenon
