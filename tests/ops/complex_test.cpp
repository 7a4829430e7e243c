// Complex operations and their lowering. tests/python/test_complex.py compares their values with NumPy's.
#include "ops/complex.h"

#include <gmock/gmock.h>

#include "common/compare.h"
#include "ir/print.h"
#include "ir/verify.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/neural.h"
#include "ops/reduction.h"
#include "reference/interpreter.h"
#include "support/error.h"

namespace tenon::test {
namespace {

using enum DType;
using Floats = std::vector<float>;

class ComplexNumbers : public testing::Test {
 protected:
  /// Checks that `x` holds `expected`, with the two parts of a complex number side by side.
  void expect_parts(Value x, const Floats& expected) const {
    Graph whole = graph;
    whole.add_output("x", x.id);
    verify(whole);
    const Graph lowered = lower_complex(whole);
    verify(lowered);
    const Tensor result = interpret(lowered, {})[0];
    const Extents flat = {std::ssize(expected)};
    EXPECT_EQ(bit_difference(result.reshaped({result.count()}), Tensor::of(f32, flat, expected)), "");
  }

  Graph graph;
  const Value z = constant(graph, Tensor::of(complex64, {2}, Floats{1, 2, -3, -4}));
};

TEST_F(ComplexNumbers, HaveParts) {
  expect_parts(real(z), {1, -3});
  expect_parts(imaginary(z), {2, -4});
  expect_parts(conjugate(z), {1, -2, -3, 4});
  expect_parts(make_complex(imaginary(z), fill(graph, Scalar::of(f32, 7))), {2, 7, -4, 7});
  expect_parts(conjugate(real(real(z))), {1, -3});
  expect_parts(imaginary(real(z)), {0, 0});
}

TEST_F(ComplexNumbers, MixWithRealNumbers) {
  expect_parts(2 * z + 1, {3, 4, -5, -8});
  expect_parts(pad(z, {1}, {0}, Scalar::of(z.dtype(), 5)), {5, 0, 1, 2, -3, -4});
  expect_parts(checked(z, is_unequal(z, 0), "zero"), {1, 2, -3, -4});
  expect_parts(scan(Function::multiply, z, 0), {1, 2, 5, -10});
}

TEST_F(ComplexNumbers, RefuseWhatHasNoMeaning) {
  const auto refuses = [](const std::string& message) { return testing::ThrowsMessage<Error>(message); };
  EXPECT_THAT([&] { return z < 0; }, refuses("less is not defined for complex64"));
  EXPECT_THAT([&] { relu(z); }, refuses("max is not defined for complex64"));
  EXPECT_THAT([&] { arg_extreme(z, {}); }, refuses("max is not defined for complex64"));
  EXPECT_THAT([&] { floor(z); }, refuses("floor is not defined for complex64"));
  EXPECT_THAT([&] { bitcast(z, f64); }, refuses("the bits of complex64 cannot be read as f64"));
  EXPECT_THAT([&] { make_complex(z, z); }, refuses("complex is not defined for complex64"));
  const Value half = cast(z, f16);
  EXPECT_EQ(make_complex(half, half).dtype(), complex64);
}

TEST_F(ComplexNumbers, ArePrintedWhole) {
  EXPECT_EQ(print_node(graph, z.id), "%0: complex64[2] = constant({1+2i, -3-4i})");
}

TEST_F(ComplexNumbers, AreLoweredWithoutACopy) {
  graph.add_output("x", graph.add_input("x", z.type(), z.node().tensor));
  const Graph lowered = lower_complex(graph);
  EXPECT_EQ(to_string(lowered[lowered.inputs()[0].node].type), "f32[2, 2]");
  EXPECT_EQ(to_string(lowered[lowered.outputs()[0].node].type), "f32[2, 2]");
  EXPECT_EQ(lowered.inputs()[0].default_value->data(), z.node().tensor.data());
}

}  // namespace
}  // namespace tenon::test
