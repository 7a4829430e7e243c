// Seeded random graphs on other architectures, against this one. TENON_TEST_SEEDS=FIRST:END runs other seeds.
#include <gtest/gtest.h>

#include "common/compare.h"
#include "common/random.h"
#include "common/random_graph.h"
#include "driver/compiled.h"
#include "driver/emulated.h"
#include "ir/print.h"

namespace tenon::test {
namespace {

TEST(Emulated, RandomGraphsHaveTheBitsOfThisMachine) {
  for (const int64_t seed : seeds(2)) {
    const RandomGraph made = random_graph(seed);
    const Model model(made.graph, {});
    for (const std::string& target : foreign_targets()) {
      SCOPED_TRACE(testing::Message() << "seed " << seed << " on " << target << "\n" << print(made.graph));
      const auto compare = [&] {
        const Emulated emulated(made.graph, target);
        int vector_bits = 128;
        for (const Trial& trial : made.trials) {
          const std::vector<Tensor> wanted = run_in_order(model, trial.inputs);
          const std::vector<Tensor> got = emulated.run(trial.inputs, vector_bits);
          for (size_t which = 0; which < wanted.size(); ++which)
            EXPECT_EQ(bit_difference(got[which], wanted[which]), "");
          vector_bits = vector_bits == 1024 ? 128 : 2 * vector_bits;
        }
      };
      EXPECT_NO_THROW(compare());
    }
  }
}

}  // namespace
}  // namespace tenon::test
