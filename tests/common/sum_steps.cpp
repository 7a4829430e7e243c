// Random steps that sum. Layers come both whole and in the pieces that exporters write.
#include <algorithm>
#include <cmath>
#include <limits>

#include "common/graph_maker.h"
#include "ops/composite.h"
#include "ops/elementwise.h"
#include "ops/linear.h"
#include "ops/movement.h"
#include "ops/neural.h"
#include "ops/reduction.h"
#include "ops/sorting.h"

namespace tenon::test {
namespace {

using F = Function;
using Maybe = std::optional<Value>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// The size of weights that keeps a sum of `count` products near 1.
double weight_limit(const GraphMaker& maker, const Size& count) {
  return 2 / std::sqrt(static_cast<double>(maker.most(count) + 1));
}

/// Reduces or scans. Products of floats are kept near 1, far from overflow.
Maybe combine(GraphMaker& maker, Value x) {
  Random& random = maker.random;
  const Function function = random.pick({F::add, F::add, F::add, F::multiply, F::max, F::min});
  if (x.rank() == 0 || !accepts(function, widen(x).dtype())) return std::nullopt;
  Along along{{random.one_in(3) ? x.rank() - 1 : random.below(x.rank())}, random.one_in(2)};
  if (function == F::multiply && is_float(x.dtype())) {
    x = tanh(widen(x)) * std::pow(weight_limit(maker, x.size(along.axes[0])), 2) / 4 + 1;
  } else if (random.one_in(4)) {
    along.axes.push_back(random.below(x.rank()));
  }
  if (random.one_in(5)) return scan(function, x, along.axes[0]);
  const Value total =
      function == F::add && is_float(x.dtype()) && random.one_in(2) ? mean(x, along) : reduce(function, x, along);
  return along.keep && x.dtype() != DType::boolean && random.one_in(2) ? x - total : total;
}

Maybe find_extreme(GraphMaker& maker, Value x) {
  if (x.rank() == 0 || !maker.is_exact(x)) return std::nullopt;
  Random& random = maker.random;
  const Extreme extreme{random.pick({F::max, F::min}), random.below(x.rank()), random.one_in(2), random.one_in(2)};
  return maker.least(x.size(extreme.axis)) > 0 ? Maybe(arg_extreme(x, extreme)) : std::nullopt;
}

Maybe order(GraphMaker& maker, Value x) {
  if (x.rank() == 0 || !maker.is_exact(x)) return std::nullopt;
  Random& random = maker.random;
  Ordering ordering{random.below(x.rank()), random.one_in(2)};
  if (random.one_in(2)) ordering.count = min(maker.size(20), x.size(ordering.axis));
  const Sorted sorted = sort(x, ordering);
  return random.one_in(2) ? sorted.values : sorted.positions;
}

Value dense(GraphMaker& maker, Value x, const Size& columns) {
  Random& random = maker.random;
  Shape shape = x.rank() > 2 && random.one_in(4) ? maker.narrowed({x.shape().begin(), x.shape().end() - 2}) : Shape();
  const bool transposed = random.one_in(4);
  shape.insert(shape.end(), {transposed ? columns : x.size(-1), transposed ? x.size(-1) : columns});
  const Value weights = maker.fresh(x.dtype(), shape, weight_limit(maker, x.size(-1)));
  const Value product = matmul(x, transposed ? transpose(weights) : weights);
  return random.one_in(2) ? product + maker.fresh(x.dtype(), {columns}) : product;
}

Maybe multiply(GraphMaker& maker, Value x) {
  if (x.rank() == 0 || x.dtype() == DType::boolean) return std::nullopt;
  Random& random = maker.random;
  Shape rows(x.shape().begin(), x.shape().end() - 1);
  const int64_t room = std::min({maker.room_beside(rows), maker.room_beside({x.size(-1)}), int64_t{200}});
  if (x.rank() >= 2 && random.one_in(8)) {
    return maker.most(x.size(-2)) <= room ? Maybe(matmul(x, transpose(x))) : std::nullopt;
  }
  if (x.rank() >= 2 && random.one_in(6)) {
    rows.back() = x.size(-1);
    const Size count = maker.size(std::min(maker.room_beside(rows), maker.room_beside({x.size(-2)})));
    return matmul(maker.fresh(x.dtype(), {count, x.size(-2)}, weight_limit(maker, x.size(-2))), x);
  }
  const Size columns = maker.size(room);
  const Value first = dense(maker, x, columns);
  if (!is_float(x.dtype()) || !random.one_in(4)) return first;
  const Value gate = silu(first);
  return gate * dense(maker, x, columns);
}

Maybe convolve(GraphMaker& maker, Value x) {
  if (x.rank() < 3 || x.rank() > 5 || !is_float(x.dtype())) return std::nullopt;
  Random& random = maker.random;
  Convolution how{.groups = random.pick<int64_t>({1, 1, 2, maker.most(x.size(1))})};
  if (how.groups == 0 || maker.most(mod(x.size(1), how.groups)) > 0) how.groups = 1;
  Shape filters = {how.groups * random.between(1, how.groups == 1 ? 20 : 2), floor_div(x.size(1), how.groups)};
  for (int axis = 2; axis < x.rank(); ++axis) {
    filters.emplace_back(random.between(1, 3));
    const bool is_patch = random.one_in(4);
    how.strides.push_back(is_patch ? filters.back().offset() : random.pick({1, 1, 2}));
    how.dilations.push_back(is_patch ? 1 : random.pick({1, 1, 2}));
    how.before.emplace_back(is_patch ? 0 : random.between(0, 2));
    how.after.emplace_back(is_patch ? 0 : random.between(0, 2));
    const Size padded = x.size(axis) + how.before.back() + how.after.back();
    if (maker.least(padded - (filters.back() - 1) * how.dilations.back()) < 1) return std::nullopt;
  }
  if (maker.most(product(filters)) > 4 * maker.room_beside({})) return std::nullopt;
  return conv(x, maker.fresh(x.dtype(), filters, weight_limit(maker, product(std::span(filters).subspan(1)))), how);
}

Value softmax_in_pieces(Value x, int64_t axis) {
  const Along along{{axis}, true};
  const Value powers = exp(x - reduce(F::max, x, along));
  return powers / sum(powers, along);
}

Maybe normalise(GraphMaker& maker, Value x) {
  if (x.rank() == 0 || !is_float(x.dtype())) return std::nullopt;
  Random& random = maker.random;
  if (random.one_in(3)) {
    const int64_t axis = random.one_in(2) ? -1 : random.below(x.rank());
    return random.pick({softmax, log_softmax, softmax_in_pieces})(x, axis);
  }
  const double epsilon = random.pick({1e-5, 1e-2});
  const bool centres = random.one_in(2);
  Value result = centres ? layer_norm(x, epsilon) : rms_norm(x, epsilon);
  if (random.one_in(2)) {
    const Value centred = centres ? x - mean(x, {.keep = true}) : x;
    const Value root = sqrt(mean(random.one_in(2) ? centred * centred : pow(centred, 2), {.keep = true}) + epsilon);
    result = random.one_in(2) ? centred / root : centred * (1 / root);
  }
  if (random.one_in(3)) return result;
  result = result * maker.fresh(x.dtype(), {x.size(-1)});
  return centres ? result + maker.fresh(x.dtype(), {x.size(-1)}) : result;
}

/// Scales the products, and then adds a bias, masks keys, both or neither.
Scoring random_scoring(GraphMaker& maker, Value q, const Shape& scores) {
  Random& random = maker.random;
  const auto body = std::make_shared<Graph>();
  Scoring scoring{.score = body, .nan_as_zero = random.one_in(4)};
  const auto extra = [&](Value value) {
    scoring.extras.push_back(value);
    return input(*body, "extra", {value.dtype(), {}});
  };
  Value score = input(*body, "product", {q.dtype(), {}});
  const double scale = weight_limit(maker, q.size(-1)) * random.pick({0.5, 0.5, 8.0});
  if (!random.one_in(5)) score = random.one_in(2) ? score * scale : score / (1 / scale);
  if (random.one_in(8)) score = tanh(score * 0.25) * 4;
  if (random.one_in(3)) score = score + extra(maker.fresh(q.dtype(), maker.narrowed(scores)));
  if (!random.one_in(3)) {
    const Shape plane(scores.end() - 2, scores.end());
    const Value key = iota(*q.graph, plane, 1);
    const Value query = iota(*q.graph, plane, 0);
    const Value given = maker.fresh(DType::boolean, maker.narrowed(scores));
    const Value visible = random.pick({given, given, key <= query, query <= key, key < 5});
    const double hidden = random.pick({-kInfinity, -kInfinity, -100.0, double{std::numeric_limits<float>::lowest()}});
    if (random.one_in(2)) {
      score = where(extra(visible), score, hidden);
    } else {
      score = score + extra(where(visible, fill(*q.graph, Scalar::of(q.dtype(), 0)), hidden));
    }
  }
  body->add_output("score", score.id);
  return scoring;
}

Maybe attend(GraphMaker& maker, Value q) {
  if (q.rank() < 2 || !is_float(q.dtype()) || is_half(q.dtype())) return std::nullopt;
  Random& random = maker.random;
  const auto batched = [&](const Size& rows, const Size& columns) {
    Shape shape(q.shape().begin(), q.shape().end() - 2);
    shape.insert(shape.end(), {rows, columns});
    return shape;
  };
  const int64_t room = 4 * maker.room_beside(batched(1, max(q.size(-2), q.size(-1))));
  const bool to_itself = random.one_in(3) && maker.most(q.size(-2)) <= room;
  const Size keys = to_itself ? q.size(-2) : maker.size(room);
  const auto other = [&](const Size& features) {
    Shape shape = batched(keys, features);
    if (shape.size() > 2 && random.one_in(5)) shape[shape.size() - 3] = 1;
    return maker.fresh(q.dtype(), shape);
  };
  const Value k = to_itself ? q : other(q.size(-1));
  const Size features = maker.size(std::min<int64_t>(maker.room_beside(batched(1, max(q.size(-2), keys))), 80));
  const Value v = other(random.one_in(2) ? q.size(-1) : features);
  const Shape scores = batched(q.size(-2), keys);
  const Scoring scoring = random_scoring(maker, q, scores);
  if (random.one_in(2)) return attention(q, k, v, scoring);

  const double scale = random.pick({1.0, 1.0, 0.35});
  const Value scaled = scale == 1 ? q : q * scale;
  std::vector<Value> arguments = {matmul(scaled, scale == 1 ? transpose(k) : transpose(k) * scale)};
  for (const Value& extra : scoring.extras) arguments.push_back(broadcast_to(extra, arguments[0].shape()));
  const Value weights = softmax(apply_formula(*scoring.score, arguments), -1);
  return matmul(scoring.nan_as_zero ? where(is_nan(weights), 0, weights) : weights, v);
}

}  // namespace

std::vector<Step> sum_steps() {
  return {combine,  combine,  combine,  combine,   find_extreme, order,     multiply, multiply, multiply, multiply,
          multiply, convolve, convolve, normalise, normalise,    normalise, attend,   attend,   attend};
}

}  // namespace tenon::test
