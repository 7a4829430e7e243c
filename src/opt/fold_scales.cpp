// Moving what stands around a convolution or a product into it: scales for each channel after, and zero padding before.
#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <set>

#include "ir/rewrite.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "opt/passes.h"

namespace tenon {
namespace {

using Channels = std::vector<double>;

/// Larger weights stay in their file, as a scaled copy would add to the peak of memory. Their sums are long, so the
/// scale costs nothing in the epilogue.
constexpr int64_t kLargestCopy = 128 << 10;

/// A convolution or product with constant f32 weights.
struct Layer {
  NodeId id;
  NodeId weights;       ///< The constant, which is the layer's second operand or is transposed to give it.
  int64_t weight_axis;  ///< The constant's axis of output channels.
  int64_t axis;         ///< The result's axis of channels.
  int64_t channels;
};

/// A layer's result times `scale` plus `shift`.
struct Affine {
  Channels scale;
  Channels shift;
  /// Whether the scale has a number for each channel. Equal ones count, so that no weight's value chooses a kernel.
  bool is_by_channel = false;
};

std::optional<Layer> as_layer(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  const bool convolves = node.is(Composite::conv);
  if ((!convolves && node.op != Op::contract) || node.strict || node.type.dtype != DType::f32) return std::nullopt;
  NodeId weights = node.operands[1];
  int64_t weight_axis = convolves ? 0 : graph[weights].type.rank() - 1;
  if (graph[weights].op == Op::transpose) {
    weight_axis = graph[weights].integers[weight_axis];
    weights = graph[weights].operands[0];
  }
  const Tensor& tensor = graph[weights].tensor;
  if (graph[weights].op != Op::constant || tensor.count() == 0) return std::nullopt;
  return Layer{id, weights, weight_axis, convolves ? 1 : node.type.rank() - 1, tensor.extents()[weight_axis]};
}

/// The elements of `value`, if it is a constant that varies only from channel to channel.
std::optional<Channels> by_channel(const Graph& graph, const Node& value, const Layer& layer) {
  if (value.op == Op::fill) return Channels(layer.channels, value.scalar.to_double());
  const Node& vector = value.op == Op::broadcast ? graph.operand(value) : value;
  if (vector.shape()[layer.axis] != layer.channels || product(vector.shape()) != layer.channels) return std::nullopt;
  const Node& source = vector.op == Op::reshape ? graph.operand(vector) : vector;
  if (source.op != Op::constant) return std::nullopt;
  Channels numbers;
  for (int64_t channel = 0; channel < layer.channels; ++channel)
    numbers.push_back(source.tensor.at(channel).to_double());
  return numbers;
}

/// `affine`, which gives the node `previous`, followed by `step`, if that is affine too.
std::optional<Affine> followed_by(Affine affine, const Graph& graph, const Node& step, NodeId previous,
                                  const Layer& layer) {
  if (step.op != Op::map || step.strict || step.operands.size() != 2) return std::nullopt;
  const bool on_left = step.operands[0] == previous;
  const std::optional<Channels> numbers = by_channel(graph, graph.operand(step, on_left ? 1 : 0), layer);
  if (!numbers) return std::nullopt;
  const bool scales = step.is(Function::multiply) || step.is(Function::divide);
  affine.is_by_channel |= scales && layer.channels > 1 && graph.operand(step, on_left ? 1 : 0).op != Op::fill;
  for (int64_t channel = 0; channel < layer.channels; ++channel) {
    const double number = (*numbers)[channel];
    double factor = 1;
    double term = 0;
    if (step.is(Function::add)) {
      term = number;
    } else if (step.is(Function::subtract)) {
      std::tie(factor, term) = on_left ? std::pair(1, -number) : std::pair(-1, number);
    } else if (step.is(Function::multiply) || (step.is(Function::divide) && on_left)) {
      factor = step.is(Function::multiply) ? number : 1 / number;
    } else {
      return std::nullopt;
    }
    affine.scale[channel] *= factor;
    affine.shift[channel] = affine.shift[channel] * factor + term;
    if (!std::isfinite(static_cast<float>(affine.scale[channel])) ||
        !std::isfinite(static_cast<float>(affine.shift[channel])))
      return std::nullopt;
  }
  return affine;
}

/// Multiplies `count` weights by the scales, which lie `step` apart. False if one overflows or loses precision.
bool scale_run(const std::byte* weights, const float* scales, int64_t step, int64_t count, float* results) {
  using Limits = std::numeric_limits<float>;
  int spoilt = 0;
  for (int64_t index = 0; index < count; ++index) {
    float weight = 0;
    std::memcpy(&weight, weights + index * sizeof weight, sizeof weight);
    const float scale = scales[index * step];
    results[index] = weight * scale;
    const float magnitude = std::abs(results[index]);
    const bool was_normal = std::abs(weight) >= Limits::min();
    const bool underflows = magnitude < Limits::min() && was_normal && scale != 0;
    spoilt |= static_cast<int>(magnitude > Limits::max()) | static_cast<int>(underflows);
  }
  return spoilt == 0;
}

/// A copy of `weights` scaled along `axis`, unless that spoils one of them.
std::optional<Tensor> scaled(const Tensor& weights, int64_t axis, const Channels& scale) {
  const std::vector<float> scales(scale.begin(), scale.end());
  const int64_t stride = dense_strides(weights.extents())[axis];
  const int64_t run = stride == 1 ? std::ssize(scales) : stride;
  Tensor result = Tensor::allocate(DType::f32, weights.extents());
  for (int64_t first = 0; first < weights.count(); first += run) {
    const std::byte* source = weights.data() + first * sizeof(float);
    float* target = reinterpret_cast<float*>(result.mutable_data()) + first;
    const bool sound = stride == 1 ? scale_run(source, scales.data(), 1, run, target)
                                   : scale_run(source, &scales[first / stride % scales.size()], 0, run, target);
    if (!sound) return std::nullopt;
  }
  weights.evict(0, weights.bytes());
  return result;
}

/// A layer whose scale and shift take the place of the steps after it.
struct Folding {
  Layer layer;
  Affine affine;
  std::optional<Tensor> weights;  ///< With the scale in them.
};

/// The foldings, each under the last node that it replaces.
std::map<NodeId, Folding> find_foldings(const Graph& graph) {
  const std::vector<std::vector<NodeId>> users = users_of(graph);
  std::set<NodeId> outputs;
  for (const Output& output : graph.outputs()) outputs.insert(output.node);
  std::map<NodeId, Folding> foldings;
  for (int32_t index = 0; index < graph.size(); ++index) {
    const std::optional<Layer> layer = as_layer(graph, {index});
    if (!layer) continue;
    Affine affine{Channels(layer->channels, 1), Channels(layer->channels, 0)};
    NodeId last = layer->id;
    while (users[last.index].size() == 1 && !outputs.contains(last)) {
      std::optional<Affine> longer = followed_by(affine, graph, graph[users[last.index][0]], last, *layer);
      if (!longer) break;
      affine = std::move(*longer);
      last = users[last.index][0];
    }
    // One scale for all channels costs an epilogue next to nothing, and is not worth a copy of the weights.
    if (!affine.is_by_channel) continue;
    const Tensor& original = graph[layer->weights].tensor;
    const bool is_small = original.bytes() <= kLargestCopy;
    std::optional<Tensor> weights = is_small ? scaled(original, layer->weight_axis, affine.scale) : std::nullopt;
    if (weights || !is_small) foldings.emplace(last, Folding{*layer, std::move(affine), std::move(weights)});
  }
  return foldings;
}

/// `node`, with any zeros that are put around its image counted in its own padding if it is a convolution.
Node with_padding_merged(const Graph& graph, Node node) {
  while (node.is(Composite::conv)) {
    const Node& padded = graph.operand(node);
    if (padded.op != Op::pad || padded.scalar.to_double() != 0) break;
    const Shape& inner = graph.operand(padded).shape();
    if (inner[0] != padded.shape()[0] || inner[1] != padded.shape()[1]) break;
    // Negative padding would cut off the zeros and not the image.
    if (!std::ranges::all_of(node.sizes, [](const Size& size) { return at_most(0, size) == Truth::yes; })) break;
    const size_t axes = inner.size() - 2;
    for (size_t space = 0; space < axes; ++space) {
      const Size& before = padded.sizes[2 + space];
      node.sizes[space] = node.sizes[space] + before;
      node.sizes[axes + space] = node.sizes[axes + space] + padded.shape()[2 + space] - inner[2 + space] - before;
    }
    node.operands[0] = padded.operands[0];
  }
  return node;
}

Value apply(Rewriting& rewriting, const Folding& folding) {
  const Layer& layer = folding.layer;
  Graph& graph = rewriting.to;
  const Value unscaled{&graph, rewriting.counterparts[layer.id.index]};
  const auto for_channels = [&](const Channels& numbers) {
    Extents extents(unscaled.rank(), 1);
    extents[layer.axis] = layer.channels;
    return constant(graph,
                    Tensor::of(DType::f32, std::move(extents), std::vector<float>(numbers.begin(), numbers.end())));
  };
  if (!folding.weights) return fma(unscaled, for_channels(folding.affine.scale), for_channels(folding.affine.shift));

  Node node = unscaled.node();
  Value weights = constant(graph, *folding.weights);
  if (graph.operand(node, 1).op == Op::transpose) weights = permute(weights, graph.operand(node, 1).integers);
  node.operands[1] = weights.id;
  return Value{&graph, graph.add(std::move(node))} + for_channels(folding.affine.shift);
}

}  // namespace

Graph fold_scales(const Graph& graph) {
  const std::map<NodeId, Folding> foldings = find_foldings(graph);
  return rewrite(graph, [&](Rewriting& rewriting, NodeId id) {
    const auto folding = foldings.find(id);
    if (folding != foldings.end()) return apply(rewriting, folding->second).id;
    return rewriting.to.add(with_padding_merged(rewriting.to, rewriting.carry(id)));
  });
}

}  // namespace tenon
