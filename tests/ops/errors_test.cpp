// What an operation says when it is misused, at once or when the sizes arrive.
#include <gmock/gmock.h>

#include "common/operator_cases.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/linear.h"
#include "ops/movement.h"
#include "ops/neural.h"
#include "ops/reduction.h"
#include "reference/interpreter.h"
#include "support/error.h"

namespace tenon::test {
namespace {

using enum DType;

#define EXPECT_ERROR(expression, message) \
  EXPECT_THAT([&] { expression; }, testing::ThrowsMessage<Error>(testing::StrEq(message)))

class Misuse : public testing::Test {
 protected:
  Value of(Shape shape, DType dtype = f32) { return input(graph, "x", {dtype, std::move(shape)}); }

  Graph graph;
  const Value matrix = of({2, 3});
};

TEST_F(Misuse, OfMaps) {
  EXPECT_ERROR(matrix + of({3}, i32), "add needs one element type, but got f32[2, 3] and i32[3]");
  EXPECT_ERROR(matrix + of({2}), "cannot broadcast [2, 3] with [2]: 2 is neither 1 nor 3");
  EXPECT_ERROR(exp(of({}, i32)), "exp is not defined for i32");
  EXPECT_ERROR(matrix & matrix, "and is not defined for f32");
  EXPECT_ERROR(where(matrix, matrix, 0), "a condition must be bool, but this one is f32[2, 3]");
  EXPECT_ERROR(bitcast(matrix, i64), "the bits of f32 cannot be read as i64");
}

TEST_F(Misuse, OfViews) {
  EXPECT_ERROR(reshape(matrix, {4, 2}), "cannot reshape f32[2, 3], which has 6 elements, to [4, 2], which has 8");
  EXPECT_ERROR(reshape(matrix, {-2, -3}), "a size cannot be -2");
  EXPECT_ERROR(squeeze(matrix, 0), "only an axis of size 1 can be removed, but this one has 2");
  EXPECT_ERROR(flip(matrix, -3), "axis -3 does not exist in a tensor of 2 axes");
  EXPECT_ERROR(permute(matrix, {0, 0}), "[0, 0] is not a permutation of the axes of f32[2, 3]");
  EXPECT_ERROR(permute(matrix, {0}), "[0] is not a permutation of the axes of f32[2, 3]");
  EXPECT_ERROR(broadcast_to(matrix, {3}), "cannot broadcast f32[2, 3] to [3], which has fewer axes");
  EXPECT_ERROR(slice_positions(5, 0, 5, 0), "the step of a slice cannot be 0");
  EXPECT_ERROR(pad(matrix, {0, -2}, {0, -2}, {}), "negative padding leaves a size of -1");
  EXPECT_ERROR(window(matrix, 1, {2, 1, 3}), "the window spans 4 elements, but the padded input has only 3");
  EXPECT_ERROR(window(matrix, 1, {2, 0, 1}), "stride and dilation must be at least 1, but are 0 and 1");
  EXPECT_ERROR(concat({matrix, of({2, 4})}, 0), "cannot concatenate f32[2, 3] with f32[2, 4]: 4 is not 3");
  EXPECT_ERROR(reshape(of({}), Shape(33, 1)), "a tensor has 33 axes, and the limit is 32");
}

TEST_F(Misuse, OfIndices) {
  EXPECT_ERROR(take(matrix, matrix, 0), "indices must be integers, but these are f32[2, 3]");
  EXPECT_ERROR(take_along(matrix, of({2}, i64), 0), "indices i64[2] must have as many axes as the data f32[2, 3]");
  EXPECT_ERROR(take_along(matrix, of({2, 4}, i64), 0),
               "the indices have 4 positions along an axis where the data has only 3");
  EXPECT_ERROR(take_coordinates(matrix, of({3}, i64)), "i64[3] does not hold coordinates into f32[2, 3]");
  EXPECT_ERROR(put_along(matrix, of({1, 3}, i64), matrix, 0),
               "the updates must be f32[1, 3], but are f32[2, 3]: 2 is not 1");
}

TEST_F(Misuse, OfSums) {
  EXPECT_ERROR(sum(of({2}, boolean), {}), "add is not defined for bool");
  EXPECT_ERROR(arg_extreme(of({0}), {}), "an empty axis has no greatest or least element");
  EXPECT_ERROR(matmul(matrix, matrix), "matmul needs equal inner sizes, but 3 is not 2 in f32[2, 3] and f32[2, 3]");
  EXPECT_ERROR(matmul(matrix, of({4})), "matmul needs equal inner sizes, but 3 is not 4 in f32[2, 3] and f32[4]");
  EXPECT_ERROR(matmul(matrix, of({})), "matmul needs at least one axis on each side, but got f32[2, 3] and f32[]");
  EXPECT_ERROR(softmax(of({2}, i32), 0), "softmax needs floats, but got i32[2]");
  EXPECT_ERROR(attention(matrix, of({2, 4}), matrix, {}), "keys have 4 features, but queries have 3");
  EXPECT_ERROR(conv(of({1, 3, 8}), of({2, 2, 1}), {{1}, {1}, {0}, {0}}),
               "the input has 3 channels, but the weights expect 2");
  EXPECT_ERROR(conv(of({1, 4, 8}), of({3, 2, 1}), {{1}, {1}, {0}, {0}, 2}), "3 filters do not divide into 2 groups");
}

TEST(Requirements, FailAtRunTimeWithTheirOriginAndBothSizes) {
  Graph graph;
  const Value a = input(graph, "a", {f32, {Size::symbol("N")}});
  const Value b = input(graph, "b", {f32, {3}});
  graph.current_origin = std::make_shared<Source>(Source{"node 'sum'", ""});
  graph.add_output("y", (a + b).id);
  const auto run = [&](const Tensor& first) { return interpret(graph, std::vector{first, counting({3})}); };
  EXPECT_ERROR(run(counting({2})), "node 'sum': cannot broadcast [N] with [3]: 2 is neither 1 nor 3");
  EXPECT_ERROR(run(counting({3, 1})), "input 'a' must be f32[N], but is f32[3, 1]");
  EXPECT_EQ(run(counting({1}))[0].extents(), Extents{3});
}

}  // namespace
}  // namespace tenon::test
