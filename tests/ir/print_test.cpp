#include "ir/print.h"

#include <gtest/gtest.h>

namespace tenon {
namespace {

TEST(Print, ShowsRequirementsAttributesAndOrigins) {
  const Size n = Size::symbol("N");
  Graph graph;
  const NodeId x = graph.add_input("x \"1\"\n", {DType::f32, {n}});
  graph.current_origin = std::make_shared<Source>(Source{"node 'a'", "context"});
  graph.require({2, Relation::at_most, n, "too short"});
  const NodeId part =
      graph.add({.op = Op::slice, .type = {DType::f32, {2}}, .operands = {x}, .integers = {-1}, .sizes = {n - 1}});
  graph.current_origin = nullptr;
  const Tensor values = Tensor::of<float>(DType::f32, {2}, {0.1F, -2});
  const NodeId few = graph.add({.op = Op::constant, .type = {DType::f32, {2}}, .tensor = values});
  graph.add({.op = Op::constant, .type = {DType::f32, {9}}, .tensor = Tensor::filled({}, {9})});
  const NodeId sum = graph.add({.op = Op::map, .type = {DType::f32, {2}}, .operands = {part, few}, .strict = true});
  graph.add_output("y", graph.add({.op = Op::reduce,
                                   .type = {DType::f32, {1}},
                                   .operands = {sum},
                                   .function = Function::max,
                                   .integers = {0}}));
  EXPECT_EQ(print(graph), R"(graph {
  require 2 <= N  # node 'a'
  %0: f32[N] = input("x \"1\"\x0a")
  %1: f32[2] = slice(%0, [-1], sizes [N - 1])  # node 'a'
  %2: f32[2] = constant({0.1, -2})
  %3: f32[9] = constant({...})
  %4: f32[2] = strict add(%1, %2)
  %5: f32[1] = reduce_max(%4, [0])
  output "y" = %5
}
)");
  EXPECT_EQ(print(graph, {.origins = false}).find('#'), std::string::npos);
}

TEST(Print, IndentsABody) {
  auto body = std::make_shared<Graph>();
  body->add_output("score", body->add_input("product", {}));
  Graph graph;
  const NodeId x = graph.add_input("x", {DType::f32, {1, 1}});
  const NodeId call = graph.add({.op = Op::call,
                                 .type = graph[x].type,
                                 .operands = {x, x, x},
                                 .composite = Composite::attention,
                                 .integers = {0},
                                 .body = body});
  EXPECT_EQ(print_node(graph, call), R"(%1: f32[1, 1] = attention(%0, %0, %0, [0], graph {
    %0: f32[] = input("product")
    output "score" = %0
  }))");
}

TEST(Print, GivesScalarsBackExactly) {
  EXPECT_EQ(to_string(Scalar::of(DType::f64, 0.1)), "0.1");
  EXPECT_EQ(to_string(Scalar::of(DType::f32, -0.0)), "-0");
  EXPECT_EQ(to_string(Scalar::highest(DType::u64)), "18446744073709551615");
  EXPECT_EQ(to_string(Scalar::lowest(DType::i8)), "-128");
  EXPECT_EQ(to_string(Scalar::lowest(DType::bf16)), "-inf");
  EXPECT_EQ(to_string(Scalar::highest(DType::boolean)), "true");
}

}  // namespace
}  // namespace tenon
