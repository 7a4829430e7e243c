// The table of operator cases, and seeded random graphs, on each GPU. TENON_TEST_SEEDS=FIRST:END runs other seeds.
#include "common/compare.h"
#include "common/expectation.h"
#include "common/operator_cases.h"
#include "common/random.h"
#include "common/random_graph.h"
#include "gpu/on_gpu.h"
#include "ir/print.h"

namespace tenon::test {
namespace {

const auto kBackends = testing::Values("vulkan", "cuda");

using Operator = OnGpu;

TEST_P(Operator, GivesTheTablesResult) {
  const auto run = [](const Graph& graph, const std::vector<Tensor>& inputs) {
    return run_in_order(Model(graph, options()), inputs);
  };
  EXPECT_EQ(check(operator_cases()[number()], run), "");
}

INSTANTIATE_TEST_SUITE_P(, Operator,
                         testing::Combine(kBackends, testing::Range<int64_t>(0, std::ssize(operator_cases()))),
                         [](const auto& info) {
                           return std::get<0>(info.param) + "_" + operator_cases()[std::get<1>(info.param)].name;
                         });

using Seeded = OnGpu;

TEST_P(Seeded, GraphMatchesTheInterpreterAndKeepsItsBits) {
  const RandomGraph made = random_graph(number());
  SCOPED_TRACE(print(made.graph));
  const Model model(made.graph, options());
  std::vector<std::vector<Tensor>> results;
  for (const Trial& trial : made.trials) {
    results.push_back(run_in_order(model, trial.inputs));
    ASSERT_EQ(Expectation(made.graph, trial.inputs, trial.symbols).fault_in(results.back()), "")
        << testing::PrintToString(trial.symbols);
  }
  // By now the device's memory holds what other sizes left there.
  const std::vector<Tensor> again = run_in_order(model, made.trials[0].inputs);
  for (size_t which = 0; which < again.size(); ++which) EXPECT_EQ(bit_difference(again[which], results[0][which]), "");
}

constexpr int64_t kUsualSeeds = 20;

INSTANTIATE_TEST_SUITE_P(
    , Seeded,
    testing::Combine(kBackends, testing::Range<int64_t>(seeds(kUsualSeeds).front(), seeds(kUsualSeeds).back() + 1)),
    [](const auto& info) { return fmt::format("{}_{}", std::get<0>(info.param), std::get<1>(info.param)); });

}  // namespace
}  // namespace tenon::test
