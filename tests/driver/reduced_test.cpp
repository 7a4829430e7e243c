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

}  // namespace
}  // namespace tenon::test
