// The math functions' bounds, through compiled code.
//
// TENON_TEST_STRIDE=N tries every Nth f32, so 1 tries them all. With --gtest_output=json:FILE, the file gets each
// function's largest error.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <cstdlib>

#include "common/accuracy.h"
#include "common/random.h"
#include "driver/compiled.h"

namespace tenon::test {
namespace {

class CompiledMath : public testing::TestWithParam<Accuracy> {
 protected:
  void measure(const std::vector<Tensor>& operands) {
    const WorstError error = worst_error(GetParam(), operands, run_in_order(model_, operands)[0]);
    if (error.ulps > worst_.ulps) worst_ = error;
  }

  void TearDown() override {
    EXPECT_LE(worst_.ulps, GetParam().bound) << worst_.place;
    RecordProperty("ulps", fmt::format("{:.3f}", worst_.ulps));
    RecordProperty("place", worst_.place);
  }

 private:
  Model model_{graph_of(GetParam()), {.threads = 1}};
  WorstError worst_;
};

TEST_P(CompiledMath, KeepsItsBoundOnSamples) {
  for (const int64_t seed : seeds(1)) measure(sample_operands(GetParam(), 100000, seed));
}

using CompiledSingles = CompiledMath;

TEST_P(CompiledSingles, KeepsItsBoundAcrossAllBitPatterns) {
  const char* text = std::getenv("TENON_TEST_STRIDE");
  const uint64_t stride = text != nullptr ? std::max(std::stoll(text), 1LL) : 40009;
  // softmax_exp takes only the negative half.
  uint64_t bits = GetParam().function == Function::softmax_exp ? 0x80000000 : 0;
  while (bits <= UINT32_MAX) {
    std::vector<uint32_t> block;
    for (; bits <= UINT32_MAX && block.size() < 1 << 16; bits += stride) block.push_back(bits);
    measure({Tensor::of(DType::f32, {std::ssize(block)}, block)});
  }
}

std::vector<Accuracy> functions_of_one_single() {
  std::vector<Accuracy> chosen = promised_accuracies();
  std::erase_if(chosen, [](const Accuracy& one) { return one.dtype != DType::f32 || traits(one.function).arity != 1; });
  return chosen;
}

std::string test_name(const testing::TestParamInfo<Accuracy>& info) { return to_string(info.param); }

INSTANTIATE_TEST_SUITE_P(, CompiledMath, testing::ValuesIn(promised_accuracies()), test_name);
INSTANTIATE_TEST_SUITE_P(, CompiledSingles, testing::ValuesIn(functions_of_one_single()), test_name);

}  // namespace
}  // namespace tenon::test
