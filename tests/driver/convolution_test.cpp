// Seeded random convolutional networks, compiled, against plain loops. TENON_TEST_SEEDS=FIRST:END runs other seeds.
#include <fmt/core.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <cmath>

#include "common/compare.h"
#include "common/random.h"
#include "driver/compiled.h"
#include "driver/random_network.h"
#include "ir/print.h"

namespace tenon::test {
namespace {

void refuse(const std::string& fault, std::string_view when) {
  if (!fault.empty()) throw std::runtime_error(fmt::format("{}: {}", when, fault));
}

Tensor last_sample(const Tensor& batch) {
  Extents extents = batch.extents();
  const int64_t samples = std::exchange(extents[0], 1);
  return batch.part(batch.bytes() / samples * (samples - 1), batch.dtype(), extents).clone();
}

/// The result of each run, which is checked against the oracle's, and against that of a sample on its own.
std::vector<Tensor> checked_runs(const RandomNetwork& network, const CompileOptions& options) {
  const Model model(network.graph, options);
  std::vector<Tensor> results;
  for (size_t run = 0; run < network.inputs.size(); ++run) {
    const Tensor x = network.inputs[run].tensor();
    const std::string when = fmt::format("{} on {}", describe(x.dtype(), x.extents()), options.target);
    const Tensor& y = results.emplace_back(run_in_order(model, {x})[0]);
    double largest = 1;
    for (const double element : network.expected[run].data) largest = std::max(largest, std::abs(element));
    refuse(difference(y, network.expected[run].tensor(), 5e-5 * largest), when);
    if (run == 0) refuse(bit_difference(run_in_order(model, {last_sample(x)})[0], last_sample(y)), when + ", alone");
  }
  return results;
}

/// Runs `check` on each seed's network in a process of its own, so that a guard page or a hang also names its seed.
void for_each_network(int64_t usual, const std::function<void(const RandomNetwork&, int64_t seed)>& check) {
  for (const int64_t seed : seeds(usual)) {
    const RandomNetwork network = random_network(seed);
    const auto attempt = [&] {
      alarm(300);
      try {
        check(network, seed);
      } catch (const std::exception& error) {
        fmt::print(stderr, "{}\n", error.what());
        _exit(1);
      }
      _exit(0);
    };
    EXPECT_EXIT(attempt(), testing::ExitedWithCode(0), "") << "seed " << seed << "\n" << print(network.graph);
  }
}

TEST(ConvolutionDeathTest, MatchesPlainLoopsWithTheSameBitsEverywhere) {
  for_each_network(50, [](const RandomNetwork& network, int64_t seed) {
    const std::vector<std::string> targets = runnable_targets();
    const std::vector<Tensor> first = checked_runs(network, checked_options(targets[0], 1));
    CompileOptions options = checked_options(seed % 2 == 0 ? targets[1 % targets.size()] : "native", 2);
    // Guards bypass the arena, whose plan needs testing too.
    options.guard_buffers = seed % 4 < 2;
    options.specialize_at_once = seed % 3 == 0;
    const std::vector<Tensor> second = checked_runs(network, options);
    for (size_t run = 0; run < first.size(); ++run) refuse(bit_difference(second[run], first[run]), options.target);
  });
}

TEST(ConvolutionDeathTest, NeedsNoPassToBeRight) {
  const std::vector<std::string> passes = pass_names();
  for_each_network(std::ssize(passes), [&](const RandomNetwork& network, int64_t seed) {
    CompileOptions options = checked_options();
    options.disabled_passes = {passes[seed % passes.size()]};
    checked_runs(network, options);
  });
}

}  // namespace
}  // namespace tenon::test
