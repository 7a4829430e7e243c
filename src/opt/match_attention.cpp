#include <algorithm>
#include <map>

#include "ops/movement.h"
#include "ops/neural.h"
#include "opt/patterns.h"

namespace tenon {
namespace {

/// How many nodes may stand between the product and the softmax.
constexpr int kLongestScore = 32;

Value past_reshapes(Value value) {
  while (value.node().op == Op::reshape) value = value.operand();
  return value;
}

/// Whether `value` has the same matrices as `like`, however its batch is split into axes.
bool has_same_matrices(Value value, Value like) {
  return value.rank() >= 2 && value.size(-1) == like.size(-1) && value.size(-2) == like.size(-2);
}

bool is_batched_product(Value value) {
  return value.node().op == Op::contract && value.rank() == value.operand(1).rank() && !value.node().strict &&
         value.operand().dtype() == value.dtype();
}

/// Whether the node can be a step of a score's formula, which has no way to report a division by zero.
bool can_score(const Node& node) {
  const bool divides = node.is(Function::divide) || node.is(Function::remainder);
  return node.op == Op::reshape || (node.op == Op::map && !(divides && is_integer(node.type.dtype)));
}

/// If `value` is x with 0 in place of NaN, gives x.
std::optional<Value> past_nan_guard(Value value) {
  if (!value.node().is(Function::select)) return std::nullopt;
  const Value test = value.operand(0);
  const Value x = value.operand(2);
  const Node& zero = value.operand(1).node();
  const bool guards = test.node().is(Function::not_equal) && test.operand(0) == x && test.operand(1) == x &&
                      zero.op == Op::fill && zero.scalar.bits == 0;
  return guards ? std::optional(x) : std::nullopt;
}

/// Splits the scores into a product, a formula of it, and the other values that the formula reads.
class ScoreReader {
 public:
  /// The product has the matrices of `weights`, which the scores may have lost to a reshape.
  ScoreReader(Value scores, Value weights) : scores_(scores), weights_(weights) { follows_product(scores, 0); }

  const std::optional<Value>& product() const { return product_; }

  Scoring scoring() {
    translated_[product_->id] = formula_->add_input("product", {product_->dtype(), {}});
    formula_->add_output("score", translate(scores_));
    return {formula_, extras_};
  }

 private:
  bool follows_product(Value value, int depth) {
    if (const auto seen = follows_.find(value.id); seen != follows_.end()) return seen->second;
    const Node& node = value.node();
    bool follows = false;
    if (!product_ && is_batched_product(value) && has_same_matrices(value, weights_) &&
        value.dtype() == scores_.dtype()) {
      product_ = value;
      follows = true;
    } else if (can_score(node) && depth < kLongestScore) {
      for (size_t position = 0; position < node.operands.size(); ++position)
        follows |= follows_product(value.operand(position), depth + 1);
    }
    return follows_[value.id] = follows;
  }

  NodeId translate(Value value) {
    if (const auto done = translated_.find(value.id); done != translated_.end()) return done->second;
    Node node = value.node();
    if (node.op != Op::fill && !follows_[value.id]) {
      extras_.push_back(reshape(value, product_->shape()));
      return translated_[value.id] = formula_->add_input("extra", {value.dtype(), {}});
    }
    for (NodeId& operand : node.operands) operand = translate({value.graph, operand});
    node.type.shape.clear();
    return translated_[value.id] = node.op == Op::reshape ? node.operands[0] : formula_->add(std::move(node));
  }

  Value scores_;
  Value weights_;
  std::optional<Value> product_;
  std::map<NodeId, bool> follows_;
  std::map<NodeId, NodeId> translated_;
  std::shared_ptr<Graph> formula_ = std::make_shared<Graph>();
  std::vector<Value> extras_;
};

}  // namespace

std::optional<Value> match_attention(Value value) {
  if (!is_batched_product(value)) return std::nullopt;
  Value weights = past_reshapes(value.operand(0));
  const std::optional<Value> guarded = past_nan_guard(weights);
  if (guarded) weights = past_reshapes(*guarded);
  const Node& softmax = weights.node();
  if (!softmax.is(Composite::softmax) || softmax.strict || softmax.axis() != weights.rank() - 1 ||
      weights.size(-1) != value.operand(0).size(-1)) {
    return std::nullopt;
  }
  ScoreReader reader(weights.operand(), value.operand(0));
  if (!reader.product()) return std::nullopt;
  const Value product = *reader.product();
  Scoring scoring = reader.scoring();
  scoring.nan_as_zero = guarded.has_value();

  Shape values_shape = product.shape();
  std::copy(value.operand(1).shape().end() - 2, value.operand(1).shape().end(), values_shape.end() - 2);
  const Value values = reshape(value.operand(1), values_shape);
  return reshape(attention(product.operand(0), transpose(product.operand(1)), values, scoring), value.shape());
}

}  // namespace tenon
