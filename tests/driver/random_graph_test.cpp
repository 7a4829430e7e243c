// Seeded random graphs, compiled, against the interpreter. TENON_TEST_SEEDS=FIRST:END runs other seeds.
#include "common/random_graph.h"

#include <fmt/core.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <exception>

#include "common/compare.h"
#include "common/expectation.h"
#include "common/random.h"
#include "driver/compiled.h"
#include "ir/print.h"

namespace tenon::test {
namespace {

/// The outputs of each trial.
using Results = std::vector<std::vector<Tensor>>;

/// One random graph under test. Each method throws if compiled code is wrong.
class Subject {
 public:
  explicit Subject(const RandomGraph& made) : made_(made) {
    for (const Trial& trial : made.trials) expectations_.emplace_back(made.graph, trial.inputs, trial.symbols);
  }

  /// Compiles once, and checks every trial.
  Results run(const CompileOptions& options) const {
    return explained(options, [&] {
      const Model model(made_.graph, options);
      Results results;
      for (const Trial& trial : made_.trials) {
        results.push_back(run_in_order(model, trial.inputs));
        refuse(expectations_[results.size() - 1].fault_in(results.back()), trial);
      }
      return results;
    });
  }

  /// Checks that the options give the same bits as `wanted`.
  void reproduce(const CompileOptions& options, const Results& wanted) const {
    const Results results = run(options);
    explained(options, [&] {
      for (size_t trial = 0; trial < results.size(); ++trial) {
        for (size_t which = 0; which < results[trial].size(); ++which) {
          const std::string fault = bit_difference(results[trial][which], wanted[trial][which]);
          refuse(fault.empty() ? "" : fmt::format("output {} has other bits: {}", which, fault), made_.trials[trial]);
        }
      }
    });
  }

 private:
  static void refuse(const std::string& fault, const Trial& trial) {
    if (!fault.empty()) throw std::runtime_error(fault + " with " + testing::PrintToString(trial.symbols));
  }

  template <typename Action>
  static std::invoke_result_t<Action> explained(const CompileOptions& options, Action action) {
    try {
      return action();
    } catch (const std::exception& error) {
      throw std::runtime_error(fmt::format("{} (on {}, {} threads, without {})", error.what(), options.target,
                                           options.threads, testing::PrintToString(options.disabled_passes)));
    }
  }

  const RandomGraph& made_;
  std::vector<Expectation> expectations_;
};

/// Runs `check` on each seed's graph in a process of its own, so that a guard page or a hang also names its seed.
template <typename Check>
void for_each_graph(int64_t usual, Check check) {
  for (const int64_t seed : seeds(usual)) {
    const RandomGraph made = random_graph(seed);
    const auto attempt = [&] {
      alarm(300);
      try {
        check(Subject(made), seed);
      } catch (const std::exception& error) {
        fmt::print(stderr, "{}\n", error.what());
        _exit(1);
      }
      _exit(0);
    };
    EXPECT_EXIT(attempt(), testing::ExitedWithCode(0), "") << "seed " << seed << "\n" << print(made.graph);
  }
}

TEST(RandomGraphDeathTest, MatchesTheInterpreterWithTheSameBitsEverywhere) {
  for_each_graph(60, [](const Subject& subject, int64_t) {
    const std::vector<std::string> targets = runnable_targets();
    const Results first = subject.run(checked_options(targets[0], 1));
    for (const std::string& target : targets) {
      CompileOptions options = checked_options(target, 2);
      // Guards bypass the arena, whose plan needs testing too.
      options.guard_buffers = target != targets[0];
      subject.reproduce(options, first);
    }
  });
}

TEST(RandomGraphDeathTest, HasTheSameBitsWithSpecializedKernels) {
  for_each_graph(40, [](const Subject& subject, int64_t) {
    CompileOptions options = checked_options();
    const Results general = subject.run(options);
    options.specialize_at_once = true;
    subject.reproduce(options, general);
  });
}

TEST(RandomGraphDeathTest, NeedsNoPassToBeRight) {
  const std::vector<std::string> passes = pass_names();
  for_each_graph(60, [&](const Subject& subject, int64_t seed) {
    CompileOptions options = checked_options();
    const size_t which = seed % (passes.size() + 1);
    options.disabled_passes = which < passes.size() ? std::vector{passes[which]} : passes;
    subject.run(options);
  });
}

}  // namespace
}  // namespace tenon::test
