// The table of operator cases, through the interpreter.
#include <gtest/gtest.h>

#include <set>

#include "common/operator_cases.h"
#include "reference/interpreter.h"

namespace tenon::test {
namespace {

TEST(Operators, GiveTheTablesResults) {
  for (const OperatorCase& example : operator_cases()) {
    const auto run = [](const Graph& graph, const std::vector<Tensor>& inputs) { return interpret(graph, inputs); };
    const std::string fault = check(example, run);
    EXPECT_TRUE(fault.empty()) << example.name << ": " << fault;
  }
}

TEST(Operators, AreAllInTheTable) {
  std::set<Op> primitives;
  // Those on complex numbers are gone before a graph runs.
  std::set<Function> functions = {Function::real, Function::imaginary, Function::complex};
  std::set<Composite> composites;
  for (const OperatorCase& example : operator_cases()) {
    check(example, [&](const Graph& graph, const std::vector<Tensor>& inputs) {
      for (int32_t index = 0; index < graph.size(); ++index) {
        const Node& node = graph[{index}];
        primitives.insert(node.op);
        if (node.op == Op::map) functions.insert(node.function);
        if (node.op == Op::call) composites.insert(node.composite);
      }
      return interpret(graph, inputs);
    });
  }
  EXPECT_EQ(primitives.size(), static_cast<int>(Op::call) + 1);
  EXPECT_EQ(functions.size(), static_cast<int>(Function::pow) + 1);
  EXPECT_EQ(composites.size(), static_cast<int>(Composite::packed_contract) + 1);
}

}  // namespace
}  // namespace tenon::test
