// How the cost model shares memory among ranks.
#include "dist/cost.h"

#include <gtest/gtest.h>

namespace tenon::dist {
namespace {

constexpr Speeds kSpeeds{.flops = 100, .memory_bytes = 10, .link_bytes = 1e12, .latency = 0, .lone_factor = 2};
constexpr Action kRead{.bytes = 100};
constexpr Action kWait{.kind = Action::Kind::wait};
constexpr Action kSend{.kind = Action::Kind::send, .peer = 1, .bytes = 1};
constexpr Action kReceive{.kind = Action::Kind::receive, .peer = 0, .bytes = 1};
constexpr double kLaunches = 1e-5;

double seconds_of(const std::vector<std::vector<Action>>& actions) {
  std::vector<RankCost> ranks;
  ranks.reserve(actions.size());
  for (const std::vector<Action>& each : actions) ranks.push_back({.actions = each});
  return predict(ranks, kSpeeds).seconds;
}

TEST(Prediction, RanksThatReadAtOnceShareMemory) { EXPECT_NEAR(seconds_of({{kRead}, {kRead}}), 10, kLaunches); }

TEST(Prediction, OneRankHasMemoryToItself) { EXPECT_NEAR(seconds_of({{kRead}}), 5, kLaunches); }

TEST(Prediction, StagesThatTakeTurnsHaveMemoryToThemselves) {
  EXPECT_NEAR(seconds_of({{kRead, kSend, kWait}, {kReceive, kWait, kRead}}), 10, kLaunches);
}

TEST(Prediction, StagesThatOverlapForHalfTheirWorkLieBetween) {
  EXPECT_NEAR(seconds_of({{kRead, kSend, kWait, kRead}, {kReceive, kWait, kRead, kRead}}), 22.5, kLaunches);
}

TEST(Prediction, ProductsGainNothingFromIdleNeighbours) {
  EXPECT_NEAR(seconds_of({{{.flops = 2000, .bytes = 100}}}), 20, kLaunches);
}

TEST(Prediction, RanksWithNothingToDoTakeNoTime) { EXPECT_EQ(seconds_of({{}, {}}), 0); }

}  // namespace
}  // namespace tenon::dist
