#include "ops/linear.h"

#include <algorithm>

#include "ops/composite.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "support/error.h"

namespace tenon {
namespace {

Shape batch_of(Value x) { return {x.shape().begin(), x.shape().end() - 2}; }

Value with_batch(Value x, Shape batch) {
  batch.insert(batch.end(), x.shape().end() - 2, x.shape().end());
  return broadcast_to(x, batch);
}

}  // namespace

Value contract(Value a, Value b) {
  if (is_small(a.dtype())) fail("a product is not defined for {}", name_of(a.dtype()));
  if (is_half(a.dtype())) return cast(contract(widen(a), widen(b)), a.dtype());
  Type type = a.type();
  type.shape.back() = b.size(-1);
  return emit({.op = Op::contract, .type = std::move(type)}, {a, b});
}

Value widening_contract(Value a, Value b) {
  Type type{is_half(a.dtype()) ? DType::f32 : DType::i32, a.shape()};
  type.shape.back() = b.size(-1);
  return emit({.op = Op::contract, .type = std::move(type)}, {a, b});
}

Value matmul(Value a, Value b) {
  const auto operands = [&] { return to_string(a.type()) + " and " + to_string(b.type()); };
  if (a.rank() == 0 || b.rank() == 0) fail("matmul needs at least one axis on each side, but got {}", operands());
  if (a.dtype() != b.dtype() || a.dtype() == DType::boolean)
    fail("matmul needs numbers of one type, but got {}", operands());
  if (const Size& depth = b.size(b.rank() == 1 ? 0 : -2); a.size(-1) != depth) {
    a = with_size(a, -1, depth, "matmul needs equal inner sizes, but {0} is not {1} in " + operands());
  }
  if (b.rank() == 1) return squeeze(matmul(a, unsqueeze(b, -1)), -1);
  if (a.rank() == 1) return squeeze(matmul(unsqueeze(a, 0), b), -2);
  const Shape batch = broadcast_shapes(*a.graph, batch_of(a), batch_of(b));
  a = with_batch(a, batch);
  // One matrix for the whole batch makes the batch into more rows.
  if (product(batch_of(b)) == 1 && product(batch) != 1) return contract(a, reshape(b, {b.size(-2), b.size(-1)}));
  return contract(a, b.rank() == 2 ? b : with_batch(b, batch));
}

Value conv(Value x, Value weights, const Convolution& convolution) {
  if (x.rank() < 3 || weights.rank() != x.rank() || x.dtype() != weights.dtype()) {
    fail("cannot convolve {} with weights {}", to_string(x.type()), to_string(weights.type()));
  }
  const auto& [strides, dilations, before, after, groups] = convolution;
  for (const size_t count : {strides.size(), dilations.size(), before.size(), after.size()}) {
    if (count != x.rank() - 2) fail("a convolution over {} axes has an attribute for {}", x.rank() - 2, count);
  }
  if (groups < 1) fail("a convolution needs at least one group, but has {}", groups);
  x = with_size(x, 1, weights.size(1) * groups, "the input has {0} channels, but the weights expect {1}");
  weights = with_size(weights, 0, floor_div(weights.size(0), groups) * groups,
                      "{0} filters do not divide into " + std::to_string(groups) + " groups");
  Node node{.composite = Composite::conv, .integers = {groups}, .sizes = before};
  node.integers.insert(node.integers.end(), strides.begin(), strides.end());
  node.integers.insert(node.integers.end(), dilations.begin(), dilations.end());
  node.sizes.insert(node.sizes.end(), after.begin(), after.end());
  return call(std::move(node), {x, weights});
}

Convolution convolution_of(const Node& node) {
  const size_t axes = node.sizes.size() / 2;
  const auto strides = node.integers.begin() + 1;
  return {.strides = {strides, strides + axes},
          .dilations = {strides + axes, node.integers.end()},
          .before = {node.sizes.begin(), node.sizes.begin() + axes},
          .after = {node.sizes.begin() + axes, node.sizes.end()},
          .groups = node.integers[0]};
}

}  // namespace tenon
