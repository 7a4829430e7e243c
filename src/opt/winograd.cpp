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

/// Weights that change are transformed in every run, which an image of this many pixels pays for, or a batch in
/// training.
constexpr int64_t kFewestPixels = 400;

bool has_backward_pass(const Graph& graph) {
  for (int32_t index = 0; index < graph.size(); ++index) {
    if (hints_of(graph[{index}].origin).replica > 0) return true;
  }
  return false;
}

/// The side of the output tiles for a layer with so many channels, if the form suits it.
std::optional<int64_t> tile_side(const Size& inputs, const Size& outputs) {
  if (!inputs.constant() || !outputs.constant() || std::min(inputs.offset(), outputs.offset()) < kFewestChannels)
    return std::nullopt;
  return inputs.offset() * outputs.offset() <= kMostPairsForLargeTiles ? 4 : 2;
}

std::optional<Value> as_winograd_conv(Value x, Value weights, const Convolution& convolution) {
  const Extents ones = {1, 1};
  if (convolution.groups != 1 || convolution.strides != ones || convolution.dilations != ones ||
      weights.dtype() != DType::f32 || weights.size(2) != 3 || weights.size(3) != 3)
    return std::nullopt;
  const std::optional<int64_t> side = tile_side(weights.size(1), weights.size(0));
  if (!side) return std::nullopt;
  return move_axis(winograd_conv(move_axis(x, 1, -1), weights, convolution.before, convolution.after, *side), -1, 1);
}

/// The padded image, if `columns` is its 3 x 3 patches as a convolution's definition writes them, transposed.
std::optional<Value> image_of_patches(Value columns) {
  const std::pair<Op, Extents> views[] = {{Op::transpose, {1, 0}},
                                          {Op::reshape, {}},
                                          {Op::transpose, {0, 1, 2, 4, 3, 5}},
                                          {Op::window, {2, 1, 1}},
                                          {Op::transpose, {0, 1, 3, 2, 4}},
                                          {Op::window, {1, 1, 1}}};
  Value image = columns;
  for (const auto& [op, integers] : views) {
    if (image.node().op != op || image.node().integers != integers) return std::nullopt;
    if (op == Op::window && image.size(image.node().axis() + 1) != 3) return std::nullopt;
    image = image.operand();
  }
  return columns.size(0) == image.size(3) * 9 ? std::optional(image) : std::nullopt;
}

std::optional<Value> as_winograd_gradient(Value columns, Value g) {
  const std::optional<Value> image = columns.dtype() == DType::f32 ? image_of_patches(columns) : std::nullopt;
  const std::optional<int64_t> side = image ? tile_side(image->size(3), g.size(-1)) : std::nullopt;
  if (!side) return std::nullopt;
  const Shape shape = {image->size(0), image->size(1) - 2, image->size(2) - 2, g.size(-1)};
  return winograd_filter_gradient(*image, reshape(g, shape), *side);
}

}  // namespace

Graph use_winograd(const Graph& graph) {
  const std::vector<bool> is_constant = constant_nodes(graph);
  const bool trains = has_backward_pass(graph);
  const auto pays = [&](const Node& conv) {
    // A constant that did not fold, such as a quantised one, must stay as small as it is.
    if (is_constant[conv.operands[1].index]) return graph.operand(conv, 1).op == Op::constant;
    return trains || at_most(kFewestPixels, conv.shape()[2] * conv.shape()[3]) == Truth::yes;
  };
  return rewrite(graph, [&](Rewriting& rewriting, NodeId id) {
    Node node = rewriting.carry(id);
    const auto operand = [&](size_t position) { return Value{&rewriting.to, node.operands[position]}; };
    std::optional<Value> result;
    if (!node.strict && node.type.dtype == DType::f32) {
      if (node.is(Composite::conv) && node.type.rank() == 4 && pays(graph[id]))
        result = as_winograd_conv(operand(0), operand(1), convolution_of(node));
      if (node.op == Op::contract) result = as_winograd_gradient(operand(0), operand(1));
    }
    return result ? result->id : rewriting.to.add(std::move(node));
  });
}

}  // namespace tenon
