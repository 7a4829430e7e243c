#include "ir/verify.h"

#include <gmock/gmock.h>

#include "support/error.h"

namespace tenon {
namespace {

using enum DType;

/// Inputs that the nodes under test read.
constexpr NodeId kMatrix{0};   // f32[2, 3]
constexpr NodeId kOther{1};    // f32[3, 4]
constexpr NodeId kIndices{2};  // i64[2, 3]
constexpr NodeId kMask{3};     // bool[2, 3]

void verify_after_inputs(const Node& node) {
  Graph graph;
  graph.add_input("matrix", {f32, {2, 3}});
  graph.add_input("other", {f32, {3, 4}});
  graph.add_input("indices", {i64, {2, 3}});
  graph.add_input("mask", {boolean, {2, 3}});
  graph.add_output("result", graph.add(node));
  verify(graph);
}

/// Checks that `node` is sound, and that each change breaks the rule that is named beside it.
void expect_rules(const Node& node, const std::vector<std::pair<void (*)(Node&), std::string>>& changes) {
  EXPECT_NO_THROW(verify_after_inputs(node));
  for (const auto& [change, rule] : changes) {
    Node broken = node;
    change(broken);
    EXPECT_THAT([&] { verify_after_inputs(broken); }, testing::ThrowsMessage<InternalError>(testing::HasSubstr(rule)));
  }
}

TEST(Verify, Leaves) {
  expect_rules({.op = Op::fill, .type = {f32, {2}}},
               {{[](Node& node) { node.scalar.dtype = i32; }, "its value's type"},
                {[](Node& node) { node.type.shape = {-1}; }, "no size is negative"},
                {[](Node& node) { node.operands = {kMatrix}; }, "no operands"}});
  expect_rules({.op = Op::constant, .type = {f32, {2}}, .tensor = Tensor::filled({}, {2})},
               {{[](Node& node) { node.type.shape = {3}; }, "its data's type"}});
  expect_rules({.op = Op::iota, .type = {i64, {2}}, .integers = {0}},
               {{[](Node& node) { node.integers = {1}; }, "its axis exists"},
                {[](Node& node) { node.type.dtype = i32; }, "it is i64"},
                {[](Node& node) { node.op = Op::size; }, "one size"},
                {[](Node& node) { node.op = Op::input; }, "the graph lists it"}});
}

TEST(Verify, Maps) {
  expect_rules({.op = Op::map, .type = {f32, {2, 3}}, .operands = {kMatrix, kMatrix}},
               {{[](Node& node) { node.operands[1] = {4}; }, "operands come first"},
                {[](Node& node) { node.operands[1] = {}; }, "operands come first"},
                {[](Node& node) { node.operands[1] = kOther; }, "operands agree"},
                {[](Node& node) { node.operands[0] = kIndices; }, "operands agree"},
                {[](Node& node) { node.function = Function::exp; }, "its function's operands"},
                {[](Node& node) { node.function = Function::bit_and; }, "takes the element type"},
                {[](Node& node) { node.function = Function::less; }, "its function's type"}});
  expect_rules(
      {.op = Op::map, .type = {f32, {2, 3}}, .operands = {kMask, kMatrix, kMatrix}, .function = Function::select},
      {{[](Node& node) { node.operands[0] = kMatrix; }, "operands agree"}});
  expect_rules({.op = Op::map, .type = {i32, {2, 3}}, .operands = {kMatrix}, .function = Function::bitcast},
               {{[](Node& node) { node.type.dtype = i64; }, "widths agree"}});
}

TEST(Verify, Views) {
  expect_rules({.op = Op::reshape, .type = {f32, {6}}, .operands = {kMatrix}},
               {{[](Node& node) { node.type.shape = {7}; }, "counts agree"},
                {[](Node& node) { node.type.dtype = i32; }, "keeps the element type"},
                {[](Node& node) { node.operands.push_back(kOther); }, "one operand"},
                {[](Node& node) { node.operands.clear(); }, "has operands"}});
  expect_rules({.op = Op::transpose, .type = {f32, {3, 2}}, .operands = {kMatrix}, .integers = {1, 0}},
               {{[](Node& node) { node.integers = {1, 1}; }, "a permutation"},
                {[](Node& node) { node.integers = {5, 0}; }, "a permutation"},
                {[](Node& node) { node.integers = {0, 1}; }, "sizes follow"}});
  expect_rules({.op = Op::broadcast, .type = {f32, {2, 3}}, .operands = {kMatrix}},
               {{[](Node& node) { node.type.shape[0] = 4; }, "only a size of 1"},
                {[](Node& node) { node.type.shape.pop_back(); }, "keeps the rank"}});
  expect_rules({.op = Op::slice, .type = {f32, {2, 2}}, .operands = {kMatrix}, .integers = {1, -2}, .sizes = {0, 2}},
               {{[](Node& node) { node.sizes[0] = 1; }, "stays inside"},
                {[](Node& node) { node.sizes[1] = 1; }, "stays inside"},
                {[](Node& node) { node.sizes.pop_back(); }, "a size for each axis"}});
  expect_rules({.op = Op::window, .type = {f32, {2, 2, 2}}, .operands = {kMatrix}, .integers = {1, 1, 1}},
               {{[](Node& node) { node.integers[2] = 2; }, "stays inside"},
                {[](Node& node) { node.type.shape[0] = 1; }, "keeps the other sizes"}});
}

TEST(Verify, PadAndConcat) {
  expect_rules({.op = Op::pad, .type = {f32, {2, 5}}, .operands = {kMatrix}, .sizes = {0, 2}},
               {{[](Node& node) { node.sizes[1] = 3; }, "the operand fits"},
                {[](Node& node) { node.scalar.dtype = f64; }, "its value's type"},
                {[](Node& node) { node.sizes[1] = -1; }, "not negative"}});
  expect_rules({.op = Op::concat, .type = {f32, {2, 6}}, .operands = {kMatrix, kMatrix}, .integers = {1}},
               {{[](Node& node) { node.type.shape[1] = 7; }, "add up"},
                {[](Node& node) { node.operands[1] = kOther; }, "agree off the axis"}});
}

TEST(Verify, Sums) {
  expect_rules({.op = Op::reduce, .type = {f32, {2, 1}}, .operands = {kMatrix}, .integers = {1}},
               {{[](Node& node) { node.op = Op::scan; }, "keeps the other sizes"},
                {[](Node& node) { node.function = Function::subtract; }, "combine"},
                {[](Node& node) { node.integers = {2}; }, "its axis exists"}});
  expect_rules({.op = Op::contract, .type = {f32, {2, 4}}, .operands = {kMatrix, kOther}},
               {{[](Node& node) { node.operands[1] = kMatrix; }, "inner sizes agree"},
                {[](Node& node) { node.type.shape[0] = 3; }, "the outer sizes"}});
}

TEST(Verify, Indexing) {
  expect_rules({.op = Op::gather, .type = {f32, {2, 3}}, .operands = {kOther, kIndices}, .integers = {0, kIndexed}},
               {{[](Node& node) { node.operands[1] = kMatrix; }, "indices are i64"},
                {[](Node& node) { node.integers[0] = kIndexed; }, "indices are given"},
                {[](Node& node) { node.integers[0] = 2; }, "has a source"},
                {[](Node& node) { node.operands[0] = kMatrix, node.integers[0] = 1; }, "stays inside the data"}});
  expect_rules(
      {.op = Op::scatter, .type = {f32, {3, 4}}, .operands = {kOther, kMatrix, kIndices}, .integers = {0, kIndexed}},
      {{[](Node& node) { node.operands[1] = kIndices; }, "updates combine"},
       {[](Node& node) { node.type.shape = {2, 3}; }, "the data's shape"}});
}

TEST(Verify, Outputs) {
  Graph graph;
  graph.add_output("nothing", {0});
  EXPECT_THROW(verify(graph), InternalError);
}

}  // namespace
}  // namespace tenon
