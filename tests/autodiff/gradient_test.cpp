// First and second derivatives in f64, against finite differences.
#include "autodiff/gradient.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "common/operator_cases.h"
#include "ir/verify.h"
#include "ops/conv_transpose.h"
#include "ops/elementwise.h"
#include "ops/hints.h"
#include "ops/indexing.h"
#include "ops/layers.h"
#include "ops/movement.h"
#include "ops/neural.h"
#include "ops/pooling.h"
#include "ops/reduction.h"
#include "ops/special.h"
#include "reference/interpreter.h"

namespace tenon::test {
namespace {

using Operation = std::function<Value(Values)>;
using Tensors = std::vector<Tensor>;

/// A tensor of f64 whose elements are `element` of their offsets.
Tensor filled(const Extents& extents, const std::function<double(int64_t)>& element) {
  Tensor result = Tensor::allocate(DType::f64, extents);
  for (int64_t at = 0; at < result.count(); ++at) result.set(at, Scalar::of(DType::f64, element(at)));
  return result;
}

Tensor noise(const Extents& extents) {
  static std::mt19937_64 bits(1);
  return filled(extents, [](int64_t) { return std::uniform_real_distribution(-1.0, 1.0)(bits); });
}

/// A sum in which each element has another weight.
Value weighed(Value x) {
  const Value flat = reshape(x, {product(x.shape())});
  return sum(flat * cos(cast(iota(*x.graph, flat.shape(), 0), x.dtype())), {});
}

/// Holds the slope along a random direction of each operand to the difference quotient, for two orders.
void check_gradients(const Operation& operation, const Tensors& operands, bool is_symbolic) {
  Graph graph;
  std::vector<Value> inputs;
  std::vector<Value> variables;
  for (const Tensor& operand : operands) {
    Shape shape = shape_of(operand.extents());
    for (size_t axis = 0; is_symbolic && axis < shape.size(); ++axis)
      shape[axis] = Size::symbol(fmt::format("n{}_{}", inputs.size(), axis));
    inputs.push_back(input(graph, std::to_string(inputs.size()), {operand.dtype(), shape}));
    if (is_float(operand.dtype())) variables.push_back(inputs.back());
  }
  Value y = weighed(sin(cast(operation(inputs), DType::f64)));
  for (int order = 1; order <= 2; ++order) {
    graph.add_output("y", y.id);
    const std::vector<Value> slopes = gradients(y, variables);
    y = fill(graph, Scalar::of(DType::f64, 0));
    for (const Value& slope : slopes) {
      graph.add_output("slope", slope.id);
      y = y + weighed(slope);
    }
  }
  verify(graph);
  const Tensors results = interpret(graph, operands);
  for (size_t number = 0; number < variables.size(); ++number) {
    const int position = variables[number].node().axis();
    const Tensor& x = operands[position];
    const Tensor direction = noise(x.extents());
    const auto moved = [&](double step) {
      Tensors others = operands;
      others[position] =
          filled(x.extents(), [&](int64_t at) { return x.at(at).to_double() + step * direction.at(at).to_double(); });
      return interpret(graph, others);
    };
    const Tensors ahead = moved(1e-7);
    const Tensors behind = moved(-1e-7);
    for (const size_t first : {size_t{0}, variables.size() + 1}) {
      const Tensor& slope = results[first + 1 + number];
      ASSERT_EQ(slope.extents(), x.extents());
      double along = 0;
      for (int64_t at = 0; at < x.count(); ++at) along += slope.at(at).to_double() * direction.at(at).to_double();
      const double quotient = (ahead[first].at(0).to_double() - behind[first].at(0).to_double()) / 2e-7;
      EXPECT_NEAR(along, quotient, 2e-6 * (1 + std::abs(quotient) + std::abs(results[first].at(0).to_double())))
          << "operand " << position << ", order " << (first == 0 ? 1 : 2) << (is_symbolic ? ", symbolic" : "");
    }
  }
}

bool is_ordinary(const Tensor& tensor) {
  if (is_complex(tensor.dtype())) return false;
  for (int64_t at = 0; is_float(tensor.dtype()) && at < tensor.count(); ++at) {
    if (!(std::abs(tensor.at(at).to_double()) < 1e4)) return false;
  }
  return !is_float(tensor.dtype()) || tensor.dtype() == DType::f32 || tensor.dtype() == DType::f64;
}

TEST(Gradients, OfTheTableOfOperators) {
  int checked = 0;
  for (const OperatorCase& example : operator_cases()) {
    const auto has_result_type = [&](const Tensor& x) { return x.dtype() == example.result.dtype(); };
    if (!example.error.empty() || !is_float(example.result.dtype()) || !is_ordinary(example.result) ||
        example.first_form > Form::fixed || !std::ranges::all_of(example.operands, is_ordinary) ||
        std::ranges::none_of(example.operands, has_result_type))
      continue;
    SCOPED_TRACE(example.name);
    // The table likes ties and whole numbers, at which slopes jump.
    Tensors operands = example.operands;
    for (Tensor& x : operands) {
      const Tensor shift = noise(x.extents());
      if (is_float(x.dtype()))
        x = filled(x.extents(),
                   [&](int64_t at) { return x.at(at).to_double() / 8 + 0.2 + shift.at(at).to_double() / 16; });
    }
    try {
      check_gradients(example.operation, operands, example.first_form == Form::symbolic);
      check_gradients(example.operation, operands, false);
      ++checked;
    } catch (const std::exception& error) {
      // Some cases mix their operands with constants of f32.
      EXPECT_THAT(error.what(), testing::ContainsRegex("f32|padding has the tensor's type"));
    }
  }
  EXPECT_GT(checked, 60);
}

struct Case {
  std::string name;
  Operation operation;
  Tensors operands;
  bool may_be_symbolic = true;
};

Value attend(Values v, bool is_causal) {
  auto score = std::make_shared<Graph>();
  const Value product = input(*score, "", {DType::f64});
  const Value biased = tanh(product) + input(*score, "", {DType::f64});
  score->add_output("", where(input(*score, "", {DType::boolean}), biased, -INFINITY).id);
  const Shape matrix = {v[0].size(-2), v[1].size(-2)};
  Graph& graph = *v[0].graph;
  // The first query sees no key.
  const Value sees = iota(graph, matrix, 1) < iota(graph, matrix, 0) * (is_causal ? 1 : 1000);
  return attention(v[0], v[1], v[2], {score, {v[3], sees}, true});
}

Value recur(Values v, bool stops) {
  Graph& graph = *v[0].graph;
  const Loop start{v[1].size(0), {fill(graph, Scalar::of(DType::boolean, 1)), v[0]}, stops};
  const std::vector<Value> results = loop(graph, start, [&](const Size& turn, Values carried) -> std::vector<Value> {
    const Value step = with_size(squeeze(slice(v[1], 0, {turn, 1}), 0), 0, v[0].size(0), "");
    const Value next =
        branch(size_value(graph, mod(turn, 2)) > 0, record(graph, [&] { return std::vector{tanh(carried[1] * step)}; }),
               record(graph, [&] { return std::vector{carried[1] * v[0] + step}; }))[0];
    return {size_value(graph, turn) < 2, next, next * step};
  });
  return concat({unsqueeze(results[1], 0), results[2]}, 0);
}

std::vector<Case> cases() {
  const Tensor places = list(DType::i64, {2, 0, 2, -1, 1, 2});
  std::vector<Case> all = {
      {"standardize",
       [](Values v) { return standardize(v[0], v[1], {0, 2}, 1e-3); },
       {noise({3, 2, 4}), noise({2, 1})}},
      {"layer norm", [](Values v) { return layer_norm(v[0], 1e-3); }, {noise({3, 5})}},
      {"rms norm", [](Values v) { return rms_norm(v[0], 1e-3); }, {noise({3, 5})}},
      {"group norm", [](Values v) { return group_norm(v[0], 2, 1e-3); }, {noise({2, 4, 3})}},
      {"softmax", [](Values v) { return softmax(v[0], 0) + log_softmax(v[0], 1); }, {noise({3, 5})}},
      {"activations", [](Values v) { return gelu(v[0]) + gelu_tanh(v[0]) * silu(v[0]) + relu(v[0]); }, {noise({9})}},
      {"power", [](Values v) { return pow(abs(v[0]), v[1]) + remainder(v[0] * 9, v[1]); }, {noise({4}), noise({4})}},
      {"loss",
       [](Values v) { return likelihood_loss(log_softmax(v[0], 1), v[1], {.ignored_class = 0}); },
       {noise({6, 4}), places}},
      {"stretch at run time", [](Values v) { return v[0] * v[1]; }, {noise({1, 3}), noise({4, 1})}},
      {"split", [](Values v) { return slice(v[0], 1, {2, 2}) * slice(v[0], 1, {0, 2}); }, {noise({3, 4})}},
      {"long step",
       [](Values v) { return slice(v[0], 0, {150, 2, -100}) * slice(v[0], 0, {7, 2, -3}); },
       {noise({160})}},
      {"many taps", [](Values v) { return window(v[0], 0, {30, 1, 1}); }, {noise({33, 2})}},
      {"attention",
       [](Values v) { return attend(v, true); },
       {noise({2, 5, 3}), noise({2, 4, 3}), noise({2, 4, 2}), noise({5, 4})}},
      {"attention in blocks",
       [](Values v) { return attend(v, false); },
       {noise({259, 2}), noise({3, 2}), noise({3, 1}), noise({3})}},
      {"loop", [](Values v) { return recur(v, false); }, {noise({3}), noise({5, 3})}},
      {"loop that stops", [](Values v) { return recur(v, true); }, {noise({3}), noise({5, 3})}},
      {"recomputed",
       [](Values v) {
         const Hinted hinted(*v[0].graph, {.recompute = true});
         return exp(matmul(tanh(matmul(v[0], v[1])), v[1]));
       },
       {noise({2, 3}), noise({3, 3})}},
  };
  for (const Function function : {Function::add, Function::multiply, Function::max, Function::min}) {
    const std::string name(traits(function).name);
    all.push_back({"scan " + name, [=](Values v) { return scan(function, v[0], 0); }, {noise({5, 2})}});
    all.push_back({"reduce " + name, [=](Values v) { return reduce(function, v[0], {{0, 2}}); }, {noise({3, 2, 2})}});
    all.push_back({"scatter " + name,
                   [=](Values v) { return put_along(v[0], v[1], v[2], 0, function); },
                   {noise({5}), places, noise({6})}});
  }
  all.push_back(
      {"replace", [=](Values v) { return put_along(v[0], v[1], v[2], 0); }, {noise({5}), places, noise({6})}});
  for (const auto& [taps, stride, dilation, groups] : std::vector<std::array<int64_t, 4>>{
           {3, 1, 1, 1}, {3, 2, 1, 2}, {2, 3, 2, 1}, {1, 2, 1, 2}, {3, 2, 2, 4}, {2, 2, 1, 1}}) {
    const Convolution sliding{{stride, 2}, {dilation, 1}, {1, 0}, {0, 1}, groups};
    const std::string name = fmt::format(" {} {} {} {}", taps, stride, dilation, groups);
    const Pooling pooling{{taps + 1, taps + 1}, sliding, groups == 2};
    const Tensors both = {noise({2, 4, 8, 5}), noise({4, 4 / groups, taps, taps})};
    all.push_back({"conv" + name, [=](Values v) { return conv(v[0], v[1], sliding); }, both, false});
    all.push_back({"transposed" + name, [=](Values v) { return conv_transpose(v[0], v[1], sliding); }, both, false});
    all.push_back({"max pool" + name, [=](Values v) { return max_pool(v[0], pooling); }, {both[0]}});
    all.push_back(
        {"average pool" + name, [=](Values v) { return average_pool(v[0], pooling, Padding::excluded); }, {both[0]}});
  }
  // Their formulas choose among parts that are not finite everywhere.
  for (const auto special : {tenon::expm1, tenon::log1p, softplus, tenon::tan, tenon::asin, tenon::acos, tenon::atan,
                             tenon::sinh, tenon::cosh, tenon::asinh, tenon::atanh})
    all.push_back({fmt::format("special {}", all.size()),
                   [=](Values v) { return special(v[0]); },
                   {list(DType::f64, {-0.7, 0.01, 0.9})}});
  return all;
}

TEST(Gradients, OfLayersSumsAndControl) {
  for (const auto& [name, operation, operands, may_be_symbolic] : cases()) {
    SCOPED_TRACE(name);
    EXPECT_NO_THROW(check_gradients(operation, operands, false));
    EXPECT_NO_THROW(check_gradients(operation, operands, may_be_symbolic));
  }
}

std::vector<double> slopes_of(Value (*function)(Value), const std::vector<long double>& points) {
  Graph graph;
  const Value x = constant(graph, list(DType::f64, points));
  graph.add_output("", gradients(function(x), {x})[0].id);
  const Tensor result = interpret(graph, Tensors())[0];
  std::vector<double> slopes;
  for (int64_t at = 0; at < result.count(); ++at) slopes.push_back(result.at(at).to_double());
  return slopes;
}

TEST(Gradients, AtCornersAndZeros) {
  using testing::ElementsAre;
  EXPECT_THAT(slopes_of(relu, {-1, 0, 1}), ElementsAre(0, 0, 1));
  EXPECT_THAT(slopes_of(tenon::abs, {-1, 0, 1}), ElementsAre(-1, 0, 1));
  EXPECT_THAT(slopes_of(softplus, {0, 1e4}), ElementsAre(0.5, 1));
  for (const auto special :
       {tenon::expm1, tenon::log1p, tenon::atan, tenon::asin, tenon::sinh, tenon::asinh, tenon::atanh})
    EXPECT_THAT(slopes_of(special, {0}), ElementsAre(1));
  EXPECT_THAT(slopes_of([](Value x) { return where(x > 0, log(x), x); }, {-1, 0, 2}), ElementsAre(1, 1, 0.5));
  EXPECT_THAT(slopes_of([](Value x) { return 1 / (1 + exp(-x)); }, {-1e4, 0}), ElementsAre(0, 0.25));
  EXPECT_THAT(slopes_of([](Value x) { return reduce(Function::max, x, {}); }, {1, 3, 3}), ElementsAre(0, 1, 0));
  EXPECT_THAT(slopes_of([](Value x) { return reduce(Function::multiply, x, {}); }, {2, 0, 3}), ElementsAre(0, 6, 0));
  EXPECT_THAT(slopes_of([](Value x) { return scan(Function::multiply, x, 0); }, {2, 0, 3, 0}), ElementsAre(1, 8, 0, 0));
  EXPECT_THAT(slopes_of([](Value x) { return x * detach(x); }, {3}), ElementsAre(3));
}

}  // namespace
}  // namespace tenon::test
