#include "ops/composite.h"

#include "ops/elementwise.h"
#include "ops/linear.h"
#include "ops/movement.h"
#include "ops/neural.h"
#include "ops/prepared.h"
#include "ops/reduction.h"
#include "ops/strips.h"
#include "ops/tiled_products.h"
#include "ops/winograd.h"
#include "support/error.h"

namespace tenon {
namespace {

Value define_softmax(Value x, int axis) {
  const Along along{{axis}, true};
  const Value powers = map(Function::softmax_exp, {x - reduce(Function::max, x, along)});
  return powers * (1 / sum(powers, along));
}

Value define_rms_norm(Value x, Scalar epsilon) {
  const Value mean_square = mean(x * x, {.keep = true});
  return x * (1 / sqrt(mean_square + epsilon.to_double()));
}

Value define_layer_norm(Value x, Scalar epsilon) { return define_rms_norm(x - mean(x, {.keep = true}), epsilon); }

Value define_standardize(const Node& node, Value x, Value gain) {
  const Along along{node.integers, true};
  const Value centred = x - mean(x, along);
  return centred * (gain / sqrt(mean(centred * centred, along) + node.scalar.to_double()));
}

Value define_attention(const Node& node, const std::vector<Value>& operands) {
  std::vector<Value> arguments = {contract(operands[0], transpose(operands[1]))};
  arguments.insert(arguments.end(), operands.begin() + 3, operands.end());
  const Value weights = softmax(apply_formula(*node.body, arguments), -1);
  return contract(node.integers[0] != 0 ? where(is_nan(weights), 0, weights) : weights, operands[2]);
}

/// A convolution of patches[n, positions..., taps..., c] in groups that are too small for a matrix product. Each
/// filter gets its own copy of its group's channels, so that filters can go along the lanes.
Value weigh_channels(Value patches, Value weights, int64_t groups) {
  if (patches.dtype() != weights.dtype())
    return weigh_channels(cast(patches, DType::i32), cast(weights, DType::i32), groups);
  const int last = patches.rank() - 1;
  Shape shape = patches.shape();
  shape.back() = groups;
  shape.push_back(weights.size(1));
  const Value members = move_axis(unsqueeze(reshape(widen(patches), shape), -1), -2, -3);
  shape = members.shape();
  shape.back() = floor_div(weights.size(0), groups);
  const Value inputs = merge_axes(broadcast_to(members, shape), last + 1, last + 3);
  const Value filters = move_axis(move_axis(widen(weights), 1, -1), 0, -1);
  Along summed{{}};
  for (int axis = 2; axis <= weights.rank(); ++axis) summed.axes.push_back(-axis);
  return cast(sum(inputs * filters, summed), weights.dtype());
}

/// Whether a group has one channel, or its filters divide the narrowest vector and read at most twice as many channels.
bool has_small_groups(Value weights, int64_t groups) {
  const Size filters = floor_div(weights.size(0), groups);
  const bool divide = filters == 1 || filters == 2 || filters == 4 || filters == 8;
  return groups > 1 &&
         (weights.size(1) == 1 || (divide && at_most(weights.size(1), min(2 * filters, 8)) == Truth::yes));
}

/// A product of patches and filters, with channels last so that a patch is read in long runs.
Value define_conv(Value x, Value weights, const Convolution& convolution) {
  const auto multiply = x.dtype() == weights.dtype() ? contract : widening_contract;
  const int space = x.rank() - 2;
  const int64_t groups = convolution.groups;
  const auto around_space = [](Shape amounts) {
    amounts.insert(amounts.begin(), 0);
    amounts.emplace_back(0);
    return amounts;
  };
  Value patches = pad(move_axis(x, 1, -1), around_space(convolution.before), around_space(convolution.after),
                      Scalar::of(x.dtype(), 0));
  const bool by_products = groups > 1 && !has_small_groups(weights, groups);
  if (by_products) {
    Shape grouped = patches.shape();
    grouped.back() = groups;
    grouped.push_back(weights.size(1));
    patches = move_axis(reshape(patches, grouped), -2, 0);
  }
  const int first = by_products ? 2 : 1;
  for (int axis = 0; axis < space; ++axis) {
    const Sliding sliding{weights.size(2 + axis), convolution.strides[axis], convolution.dilations[axis]};
    patches = move_axis(window(patches, first + axis, sliding), first + axis + 1, -2);
  }
  if (groups > 1 && !by_products) return move_axis(weigh_channels(patches, weights, groups), -1, 1);
  patches = merge_axes(patches, first + space, patches.rank());
  const Value filters = merge_axes(move_axis(weights, 1, -1), 1, weights.rank());
  // A lone filter would fill one lane of a tile, so its channels go along the lanes instead.
  if (weights.size(0) == 1 && groups == 1 && x.dtype() == DType::f32 && mod(weights.size(1), kPanelWidth) == 0)
    return move_axis(sum(patches * filters, {.keep = true}), -1, 1);
  if (groups == 1) return move_axis(multiply(patches, transpose(filters)), -1, 1);

  const Value by_group = reshape(filters, {groups, floor_div(weights.size(0), groups), filters.size(1)});
  const Value products = move_axis(multiply(patches, transpose(by_group)), 0, -2);
  return move_axis(merge_axes(products, products.rank() - 2, products.rank()), -1, 1);
}

}  // namespace

Value widening_conv(Value x, Value weights, const Convolution& convolution) {
  return define_conv(x, weights, convolution);
}

Value call(Node node, const std::vector<Value>& operands) {
  node.op = Op::call;
  Graph trial;
  std::vector<Value> stand_ins;
  for (const Value& operand : operands) stand_ins.push_back(input(trial, "", operand.type()));
  node.type = expand(node, stand_ins).type();
  for (const Requirement& requirement : trial.requirements()) operands[0].graph->require(requirement);
  return emit(std::move(node), operands);
}

Value expand(const Node& node, const std::vector<Value>& operands) {
  switch (node.composite) {
    case Composite::softmax: return define_softmax(operands[0], node.axis());
    case Composite::layer_norm: return define_layer_norm(operands[0], node.scalar);
    case Composite::rms_norm: return define_rms_norm(operands[0], node.scalar);
    case Composite::standardize: return define_standardize(node, operands[0], operands[1]);
    case Composite::attention: return define_attention(node, operands);
    case Composite::conv: return define_conv(operands[0], operands[1], convolution_of(node));
    case Composite::pack:
      return (node.integers.empty() ? define_pack : define_pack_by_columns)(operands[0], node.scalar.dtype);
    case Composite::packed_contract: return define_packed_contract(operands[0], operands[1], node.sizes[0]);
    case Composite::winograd_input: return define_winograd_input(operands[0], node.integers[0], takes_gradient(node));
    case Composite::winograd_filter: return define_winograd_filter(operands[0], node.integers[0]);
    case Composite::winograd_output: return define_winograd_output(operands[0], node.integers[0], node.sizes);
    case Composite::quantized_contract: return define_quantized_contract(node, operands);
    case Composite::dequantize: return define_dequantize(matrix_of(node, operands));
    case Composite::prepare: return define_prepare(node, operands);
  }
  unreachable("every composite has a definition");
}

bool has_generator(const Graph& graph, const Node& node) {
  if (!node.is(Composite::attention)) return node.composite > Composite::conv && !node.is(Composite::dequantize);
  const auto fits_a_block = [](const Size& features) {
    return features.constant() && features.offset() >= 1 && features.offset() <= 1024;
  };
  return node.type.dtype == DType::f32 && fits_a_block(node.shape().back()) &&
         fits_a_block(graph.operand(node).shape().back());
}

Value apply_formula(const Graph& formula, const std::vector<Value>& arguments) {
  Graph& graph = *arguments.at(0).graph;
  std::vector<Value> values;
  for (int32_t index = 0; index < formula.size(); ++index) {
    Node node = formula[{index}];
    expect(node.op == Op::input || node.op == Op::fill || node.op == Op::map, "a formula has only fills and maps");
    node.type.shape = arguments[0].shape();
    for (NodeId& operand : node.operands) operand = values[operand.index].id;
    if (node.op == Op::input) {
      values.push_back(arguments[node.integers[0]]);
    } else {
      values.push_back({&graph, graph.add(std::move(node))});
    }
  }
  return values[formula.outputs()[0].node.index];
}

}  // namespace tenon
