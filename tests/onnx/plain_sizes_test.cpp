#include "onnx/plain_sizes.h"

#include <gtest/gtest.h>

#include "ir/verify.h"
#include "ops/control.h"
#include "ops/elementwise.h"
#include "ops/linear.h"
#include "ops/movement.h"

namespace tenon::onnx {
namespace {

class PlainSizes : public testing::Test {
 protected:
  Graph simplified(Value output) {
    graph.add_output("y", output.id);
    Graph result = with_plain_sizes(graph);
    verify(result);
    EXPECT_GE(result.requirements().size(), graph.requirements().size());
    for (size_t position = 0; position < graph.inputs().size(); ++position) {
      EXPECT_EQ(result[result.inputs().at(position).node].type, graph[graph.inputs()[position].node].type);
    }
    return result;
  }
  Shape shape_after(Value output) {
    const Graph result = simplified(output);
    return result[result.outputs()[0].node].shape();
  }

  Graph graph;
  const Size n = Size::symbol("n");
  const Size m = Size::symbol("m");
  const Value a = input(graph, "a", {DType::f32, {n}});
  const Value b = input(graph, "b", {DType::f32, {m}});
};

TEST_F(PlainSizes, ABroadcastThatNothingDecidesStays) { EXPECT_EQ(shape_after(a + b), Shape{broadcast_size(n, m)}); }

TEST_F(PlainSizes, RequirementsThatContradictEachOtherDecideNothing) {
  EXPECT_EQ(shape_after(concat({with_size(a, 0, 2, ""), with_size(a, 0, 3, ""), a}, 0)), Shape{n + 5});
}

TEST_F(PlainSizes, ALoopMayRunOverAnAxisThatTurnsOutEmpty) {
  graph.require({n, Relation::equal, 0});
  const auto body = [&](const Size& turn, const Values&) { return Values{slice(a, 0, {turn, 1})}; };
  EXPECT_EQ(shape_after(loop(graph, {n}, body)[0]), (Shape{0, 1}));
}

TEST_F(PlainSizes, ALaterProductDecidesABroadcast) {
  const Graph result = simplified(with_size(a + b, 0, n, "{0} is not {1}"));
  const Node& sum = result[result.outputs()[0].node];
  ASSERT_TRUE(sum.is(Function::add));
  EXPECT_EQ(result.operand(sum, 0).op, Op::input);
  EXPECT_EQ(result.operand(sum, 1).op, Op::broadcast);
}

TEST_F(PlainSizes, TwoNamesForOneSizeBecomeOne) {
  graph.require({n, Relation::equal, m});
  EXPECT_EQ(shape_after(a + b), Shape{m});
}

TEST_F(PlainSizes, ABoundDecidesAMaximum) {
  graph.require({5, Relation::at_most, n});
  EXPECT_EQ(shape_after(slice(a, 0, slice_positions(n, 0, -3, 1))), Shape{n - 3});
}

TEST_F(PlainSizes, ALooserBoundDoesNot) {
  graph.require({2, Relation::at_most, n});
  EXPECT_EQ(evaluate(shape_after(slice(a, 0, slice_positions(n, 0, -3, 1))), {{"n", 2}}), Extents{0});
}

TEST_F(PlainSizes, ACompositeKeepsTheTypeOfItsDefinition) {
  const Value y = conv(reshape(a, {1, 1, n}), fill(graph, Scalar::of(DType::f32, 1), {1, 1, 2}), {{2}, {1}, {0}, {0}});
  graph.require({y.size(2), Relation::equal, 7});
  const Graph result = simplified(y);
  const Node& output = result[result.outputs()[0].node];
  EXPECT_EQ(output.shape(), (Shape{1, 1, 7}));
  EXPECT_EQ(result.operand(output).shape(), y.shape());
}

}  // namespace
}  // namespace tenon::onnx
