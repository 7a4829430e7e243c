// `fuzz_graphs FIRST END`: judges the random graphs of these seeds. For each that fails, it shrinks the graph and
// writes a test to the file seed_N.cpp.
#include <fmt/core.h>

#include <cstdio>
#include <fstream>

#include "fuzz/graph_check.h"
#include "fuzz/reducer.h"
#include "ir/print.h"
#include "support/error.h"

namespace tenon::test {
namespace {

std::string kind_of(const std::string& fault) { return fault.substr(0, fault.find(':')); }

void report(int64_t seed, const RandomGraph& made, const std::string& fault) {
  const RandomGraph small =
      reduced(made, [&](const RandomGraph& other) { return kind_of(judge(other).fault) == kind_of(fault); });
  const std::string path = fmt::format("seed_{}.cpp", seed);
  std::ofstream(path) << test_text(fmt::format("Seed{}", seed), small);
  fmt::print(stderr, "seed {}: {}\n{}The test is in {}.\n\n", seed, judge(small).fault, print(small.graph), path);
}

int run(int64_t first, int64_t end) {
  Verdict total;
  int64_t faults = 0;
  for (int64_t seed = first; seed < end; ++seed) {
    const RandomGraph made = random_graph(seed);
    const Verdict verdict = judge(made);
    total.gradients += verdict.gradients;
    total.slopes += verdict.slopes;
    if (verdict.fault.empty()) continue;
    ++faults;
    report(seed, made, verdict.fault);
  }
  fmt::print("{} graphs, {} gradients, {} slopes, {} faults\n", end - first, total.gradients, total.slopes, faults);
  return faults > 0 ? 1 : 0;
}

}  // namespace
}  // namespace tenon::test

int main(int count, char** arguments) try {
  if (count != 3) tenon::fail("usage: fuzz_graphs FIRST END");
  return tenon::test::run(std::stoll(arguments[1]), std::stoll(arguments[2]));
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
