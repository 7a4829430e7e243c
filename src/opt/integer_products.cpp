// Finding products and convolutions of bytes that have zero points and scales, and taking their sums in integers.
//
// With a and b the bytes, the sum of (a - za)(b - zb) is sum(a b) - za sum(b) - zb sum(a - za). The first term is a
// contraction of u8 by i8, and the others are sums along a column or a row.
#include <algorithm>

#include <cmath>
#include <functional>
#include <set>
#include "ir/rewrite.h"
#include "ops/elementwise.h"
#include "ops/linear.h"
#include "ops/movement.h"
#include "ops/pooling.h"
#include "ops/prepared.h"
#include "ops/reduction.h"
#include "opt/coded_values.h"
#include "opt/passes.h"

namespace tenon {
namespace {

/// A longer sum of products might wrap in i32, as a sum of floats does not.
constexpr int64_t kLongestExactSum = INT32_MAX / (255 * 255);

bool is_zero(Value value) {
  while (value.node().is_view() || value.node().is(Function::cast)) value = value.operand();
  const Node& node = value.node();
  if (node.op == Op::fill) return node.scalar.bits == 0;
  return node.op == Op::constant && std::ranges::all_of(std::span(node.tensor.data(), node.tensor.bytes()),
                                                        [](std::byte byte) { return byte == std::byte{}; });
}

/// Whether the zero point and the scale vary only along axes for which `may_vary` holds.
bool varies_only(const Coded& coded, const std::function<bool(int axis)>& may_vary) {
  for (int axis = 0; axis < coded.codes.rank(); ++axis) {
    if (!may_vary(axis) && (coded.zero.size(axis) != 1 || coded.scale.size(axis) != 1)) return false;
  }
  return true;
}

bool has_exact_sum(const Node& node, const Size& terms) {
  return node.type.dtype == DType::i32 || at_most(terms, kLongestExactSum) == Truth::yes;
}

/// `zero` times the sums of `codes` along some axes, both in `shape`. What is constant is computed at load.
Value times_sums(Value zero, Value codes, const Along& along, const Shape& shape) {
  const auto sums_of = [&](Value bytes) { return reshape(sum(cast(bytes, DType::i32), along), shape); };
  if (!is_fixed(codes)) return zero * sums_of(codes);
  Graph& graph = *codes.graph;
  Recipe recipe(graph);
  const Value sums = sums_of(recipe.copy(codes.id));
  if (zero.node().op != Op::fill) return zero * recipe.prepare(graph, sums);
  return recipe.prepare(graph, sums * constant(*sums.graph, Tensor::filled(zero.node().scalar)));
}

/// `sums` as the result of `node`, given the product of the operands' scales.
Value scaled(const Node& node, Value sums, Value first, Value second) {
  if (node.type.dtype == DType::i32) return sums;
  return cast(sums, DType::f32) * (broadcast_to(first, sums.shape()) * broadcast_to(second, sums.shape()));
}

std::optional<Value> multiply(const Node& node, const Coded& a, const Coded& b) {
  const Size depth = a.codes.size(-1);
  const int rank = node.type.rank();
  if (!has_exact_sum(node, depth) || !varies_only(a, [&](int axis) { return axis != rank - 1; }) ||
      !varies_only(b, [&](int axis) { return axis != b.codes.rank() - 2; }))
    return std::nullopt;
  const auto by_column = [&](Shape shape) {
    shape.erase(shape.end() - 2);
    shape.insert(shape.end() - 1, rank - shape.size(), 1);
    return shape;
  };
  const auto spread = [&](Value part) { return broadcast_to(part, node.shape()); };
  const auto of_columns = [&](Value parameter) { return reshape(parameter, by_column(parameter.shape())); };
  Value sums = widening_contract(a.codes, b.codes);
  if (!is_zero(a.zero)) {
    const Value zero = product(a.zero.shape()) == 1 ? a.zero : spread(a.zero);
    sums = sums - spread(times_sums(zero, b.codes, {{-2}}, by_column(b.codes.shape())));
  }
  if (!is_zero(b.zero)) {
    const Value steps = cast(a.codes, DType::i32) - broadcast_to(a.zero, a.codes.shape());
    sums = sums - spread(sum(steps, {.keep = true})) * spread(of_columns(b.zero));
  }
  return scaled(node, sums, a.scale, of_columns(b.scale));
}

/// The image with its zero point around it, and `channels` more channels. It is padded as it will lie in memory.
Value padded_image(const Coded& x, const Convolution& convolution, const Size& channels) {
  Shape before = convolution.before;
  Shape after = convolution.after;
  before.insert(before.begin(), 0);
  after.insert(after.begin(), 0);
  before.emplace_back(0);
  after.push_back(channels);
  const Value codes = move_axis(x.codes, 1, -1);
  if (x.zero.node().op == Op::fill) {
    const Scalar zero = Scalar::of_integer(DType::u8, x.zero.node().scalar.to_integer());
    return move_axis(pad(codes, before, after, zero), -1, 1);
  }
  const Value zero = cast(x.zero, DType::u8);
  return move_axis(pad(codes ^ zero, before, after, Scalar::of(DType::u8, 0)) ^ zero, -1, 1);
}

/// For each result of a convolution in `shape`, the sum of the steps under its filter.
Value patch_sums(Value steps, const Shape& taps, const Convolution& convolution, const Shape& shape) {
  const auto in_groups = [&](Shape whole) {
    whole[1] = floor_div(whole[1], convolution.groups);
    whole.insert(whole.begin() + 1, convolution.groups);
    return whole;
  };
  const Value pixels = sum(reshape(steps, in_groups(steps.shape())), {{2}});
  return reshape(broadcast_to(unsqueeze(sum_pool(pixels, {taps, convolution}), 2), in_groups(shape)), shape);
}

std::optional<Value> convolve(const Node& node, const Coded& x, const Coded& w) {
  const Shape& filters = w.codes.shape();
  if (!has_exact_sum(node, product(std::span(filters).subspan(1))) || !varies_only(x, [](int) { return false; }) ||
      !varies_only(w, [](int axis) { return axis == 0; }))
    return std::nullopt;
  Convolution convolution = convolution_of(node);
  // Patches are read where they lie only if a pixel is a whole number of words.
  const Shape none(filters.size(), 0);
  Shape more = none;
  if (convolution.groups == 1 && filters[1].constant()) more[1] = mod(-filters[1], word_length(DType::u8));
  const Value image = padded_image(x, convolution, more[1]);
  std::ranges::fill(convolution.before, 0);
  std::ranges::fill(convolution.after, 0);

  const auto by_filter = [&](const Size& count) {
    Shape shape(filters.size(), 1);
    shape[1] = count;
    return shape;
  };
  const auto of_filters = [&](Value parameter) { return reshape(parameter, by_filter(parameter.size(0))); };
  Value sums = widening_conv(image, pad(w.codes, none, more, Scalar::of(DType::i8, 0)), convolution);
  sums = reshape(sums, node.shape());
  if (!is_zero(x.zero)) {
    const Value flat = merge_axes(w.codes, 1, w.codes.rank());
    sums = sums - times_sums(x.zero, flat, {}, by_filter(filters[0]));
  }
  if (!is_zero(w.zero)) {
    const Value steps = cast(image, DType::i32) - x.zero;
    sums =
        sums - patch_sums(steps, {filters.begin() + 2, filters.end()}, convolution, node.shape()) * of_filters(w.zero);
  }
  return scaled(node, sums, x.scale, of_filters(w.scale));
}

std::optional<Value> in_integers(Graph& graph, const Node& node) {
  const bool is_product = node.op == Op::contract || node.is(Composite::conv);
  if (!is_product || node.strict || product(node.shape()) == 0) return std::nullopt;
  const std::optional<Coded> left = as_coded({&graph, node.operands[0]}, DType::u8);
  const std::optional<Coded> right = left ? as_coded({&graph, node.operands[1]}, DType::i8) : std::nullopt;
  if (!right) return std::nullopt;
  return node.op == Op::contract ? multiply(node, *left, *right) : convolve(node, *left, *right);
}

/// Scaled sums of bytes, with or without a bias, over the scale of their result: the same in one step, with factors
/// that are folded. `products` holds the scaled sums.
std::optional<Value> with_one_scale(Value value, const std::set<NodeId>& products) {
  const Node& node = value.node();
  if (!node.is(Function::divide) || node.strict || value.operand(1).node().op != Op::fill) return std::nullopt;
  const Value divisor = value.operand(1);
  const bool has_bias = value.operand().node().is(Function::add);
  const Value product = has_bias ? value.operand().operand() : value.operand();
  if (!products.contains(product.id) || !std::isnormal(static_cast<float>(divisor.node().scalar.to_double())))
    return std::nullopt;
  const Value factor = product.operand(1) / divisor;
  if (!has_bias) return product.operand() * factor;
  const Value bias = value.operand().operand(1);
  return is_fixed(bias.node().op == Op::broadcast ? bias.operand() : bias)
             ? std::optional(fma(product.operand(), factor, bias / divisor))
             : std::nullopt;
}

/// Where products read signed codes with their signs flipped, has other readers do so too, so that one form is stored.
Graph share_flipped_codes(const Graph& graph) {
  const std::vector<std::vector<NodeId>> users = users_of(graph);
  const auto flips = [&](NodeId id) { return graph[id].is(Function::bitcast) && graph[id].type.dtype == DType::u8; };
  return rewrite(graph, [&](Rewriting& rewriting, NodeId id) {
    Node node = rewriting.carry(id);
    const bool widens =
        node.is(Function::cast) && size_of(node.type.dtype) == 4 && graph.operand(graph[id]).type.dtype == DType::i8;
    if (!widens || std::ranges::none_of(users[graph[id].operands[0].index], flips))
      return rewriting.to.add(std::move(node));
    return cast(cast(flip_signs({&rewriting.to, node.operands[0]}), DType::i32) - 128, node.type.dtype).id;
  });
}

bool widens_bytes(const Graph& graph) {
  for (int32_t index = 0; index < graph.size(); ++index) {
    const Node& node = graph[{index}];
    if (node.is(Function::cast) && is_byte(graph.operand(node).type.dtype)) return true;
  }
  return false;
}

}  // namespace

Graph use_integer_products(const Graph& graph) {
  if (!widens_bytes(graph)) return graph;
  const Graph plain = eliminate_common_subexpressions(canonicalize(graph));
  std::set<NodeId> products;
  return share_flipped_codes(rewrite(plain, [&](Rewriting& rewriting, NodeId id) {
    const Value value{&rewriting.to, rewriting.to.add(rewriting.carry(id))};
    std::optional<Value> better = in_integers(rewriting.to, value.node());
    if (better && better->dtype() == DType::f32) products.insert(better->id);
    if (!better) better = with_one_scale(value, products);
    if (!better) better = without_round_trip(value);
    if (!better) better = with_integer_rounding(value);
    return better.value_or(value).id;
  }));
}

}  // namespace tenon
