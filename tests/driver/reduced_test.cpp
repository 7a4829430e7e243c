// The reducer of random graphs, and the tests that it has written.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "fuzz/graph_check.h"
#include "fuzz/graph_copies.h"
#include "fuzz/reducer.h"

namespace tenon::test {
namespace {

bool has_product(const RandomGraph& made) {
  const std::vector<bool> live = live_nodes(made.graph);
  for (int32_t index = 0; index < made.graph.size(); ++index) {
    if (live[index] && made.graph[{index}].op == Op::contract) return true;
  }
  return false;
}

TEST(Reducer, LeavesJustTheNodeAtFault) {
  for (int seed = 0, found = 0; found < 4; ++seed) {
    const RandomGraph made = random_graph(seed);
    if (!has_product(made)) continue;
    ++found;
    const RandomGraph small = reduced(made, has_product);
    EXPECT_EQ(small.trials.size(), 1);
    EXPECT_LE(small.graph.size(), 3) << seed;
    EXPECT_THAT(test_text("Name", small), testing::HasSubstr("graph.add({.op = Op::contract, .type = {DType::"));
  }
}

TEST(Judge, AllowsForRoundingBehindATiedMaximum) { EXPECT_EQ(judge(random_graph(14493)).fault, ""); }

TEST(Judge, AllowsForNanInsideAnEmptyAttention) { EXPECT_EQ(judge(random_graph(15746)).fault, ""); }

TEST(Reduced, OuterProductInNarrowTiles) {
  for (const int64_t side : {96, 153}) {
    Graph graph;
    const NodeId n0 = graph.add_input("x0", {DType::f32, {2, side, 1}});
    const NodeId n1 = graph.add_input("x1", {DType::f32, {2, 1, side}});
    graph.add_output("y", graph.add({.op = Op::contract, .type = {DType::f32, {2, side, side}}, .operands = {n0, n1}}));
    const Trial trial{
        {cycled(DType::f32, {2, side, 1}, {0x3f800000, 0x40000000}), cycled(DType::f32, {2, 1, side}, {0x40400000})},
        {}};
    EXPECT_EQ(judge({graph, {trial}}).fault, "");
  }
}

TEST(Reduced, PaddedLookupReadsNoIndexPastTheEnd) {
  Graph graph;
  const NodeId n0 = graph.add_input("x0", {DType::bf16, {32, 1}});
  const NodeId n1 = graph.add_input("x1", {DType::i64, {2, 46, 1}});
  const NodeId n2 =
      graph.add({.op = Op::gather, .type = {DType::bf16, {2, 46, 1}}, .operands = {n0, n1}, .integers = {-1, 2}});
  const NodeId n3 = graph.add({.op = Op::pad,
                               .type = {DType::bf16, {2, 49, 8}},
                               .operands = {n2},
                               .sizes = {0, 0, 0},
                               .scalar = {DType::bf16, 0x0}});
  graph.add_output("y", n3);
  EXPECT_EQ(judge({graph, {Trial{{cycled(DType::bf16, {32, 1}, {0x3ffb}), cycled(DType::i64, {2, 46, 1}, {0x2})}, {}}}})
                .fault,
            "");
}

TEST(Reduced, GradientOfAConvolutionOverPaddingAlone) {
  Graph graph;
  const NodeId n0 = graph.add_input("x0", {DType::f32, {1, 0, 0, 1, 1477}});
  const NodeId n1 = graph.add_input("x1", {DType::f32, {1, 0, 2, 1, 2}});
  const NodeId n2 = graph.add({.op = Op::call,
                               .type = {DType::f32, {1, 1, 1, 2, 1477}},
                               .operands = {n0, n1},
                               .composite = Composite::conv,
                               .integers = {1, 2, 2, 1, 1, 1, 1},
                               .sizes = {1, 1, 1, 1, 1, 0},
                               .strict = true});
  graph.add_output("y", n2);
  EXPECT_EQ(
      judge({graph,
             {Trial{{cycled(DType::f32, {1, 0, 0, 1, 1477}, {0x0}), cycled(DType::f32, {1, 0, 2, 1, 2}, {0x0})}, {}}}})
          .fault,
      "");
}

}  // namespace
}  // namespace tenon::test
