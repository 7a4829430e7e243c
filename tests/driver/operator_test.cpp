// The table of operator cases, and every map on edge values, through compiled code.
#include <gtest/gtest.h>

#include "common/compare.h"
#include "common/edge_maps.h"
#include "common/operator_cases.h"
#include "driver/compiled.h"
#include "driver/emulated.h"
#include "ops/elementwise.h"
#include "reference/interpreter.h"

namespace tenon::test {
namespace {

using CompiledOperator = testing::TestWithParam<size_t>;

TEST_P(CompiledOperator, GivesTheTablesResult) {
  const auto run = [](const Graph& graph, const std::vector<Tensor>& inputs) {
    return run_in_order(Model(graph, checked_options()), inputs);
  };
  const std::string fault = check(operator_cases()[GetParam()], run);
  EXPECT_TRUE(fault.empty()) << fault;
}

INSTANTIATE_TEST_SUITE_P(, CompiledOperator, testing::Range<size_t>(0, operator_cases().size()),
                         [](const auto& info) { return operator_cases()[info.param].name; });

TEST(CompiledCasts, StoreALastNarrowElementInItsOwnWidth) {
  for (const DType from : {DType::i16, DType::u32, DType::i64, DType::f32}) {
    for (const int64_t count : {9, 17, 33, 65}) {
      Graph graph;
      const Value x = input(graph, "x", {from, {count}});
      for (const DType to : {DType::i8, DType::u16, DType::i32})
        graph.add_output(std::to_string(graph.size()), cast(x, to).id);
      Tensor numbers = Tensor::allocate(from, {count});
      for (int64_t position = 0; position < count; ++position) numbers.set(position, Scalar::of(from, position));
      const std::vector<Tensor> inputs = {numbers};
      const std::vector<Tensor> wanted = interpret(graph, inputs);
      const std::vector<Tensor> got = run_in_order(Model(graph, checked_options()), inputs);
      for (size_t which = 0; which < wanted.size(); ++which) EXPECT_EQ(bit_difference(got[which], wanted[which]), "");
    }
  }
}

class CompiledMaps : public testing::TestWithParam<DType> {};

TEST_P(CompiledMaps, HaveTheInterpretersBits) {
  const Graph graph = every_map(GetParam());
  const std::vector<Tensor> inputs = edge_inputs(GetParam());
  const std::vector<Tensor> wanted = interpret(graph, inputs);
  for (const std::string& target : runnable_targets()) {
    const std::vector<Tensor> got = run_in_order(Model(graph, checked_options(target)), inputs);
    for (size_t which = 0; which < wanted.size(); ++which) {
      EXPECT_EQ(bit_difference(got[which], wanted[which]), "") << graph.outputs()[which].name << " on " << target;
    }
  }
}

class EmulatedMaps : public testing::TestWithParam<DType> {};

TEST_P(EmulatedMaps, HaveTheInterpretersBits) {
  const Graph graph = every_map(GetParam());
  const std::vector<Tensor> inputs = edge_inputs(GetParam());
  const std::vector<Tensor> wanted = interpret(graph, inputs);
  for (const std::string& target : foreign_targets()) {
    const std::vector<Tensor> got = Emulated(graph, target).run(inputs);
    for (size_t which = 0; which < wanted.size(); ++which) {
      EXPECT_EQ(bit_difference(got[which], wanted[which]), "") << graph.outputs()[which].name << " on " << target;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, EmulatedMaps, testing::ValuesIn(all_dtypes()),
                         [](const auto& info) { return std::string(name_of(info.param)); });

INSTANTIATE_TEST_SUITE_P(, CompiledMaps, testing::ValuesIn(all_dtypes()),
                         [](const auto& info) { return std::string(name_of(info.param)); });

}  // namespace
}  // namespace tenon::test
