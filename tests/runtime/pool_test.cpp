#include "runtime/pool.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <chrono>
#include <memory>
#include <thread>
#include <vector>

namespace tenon::runtime {
namespace {

using OwnedPool = std::unique_ptr<Pool, decltype(&tenon_destroy_pool)>;

OwnedPool pool_of(int threads) { return {tenon_create_pool(threads), tenon_destroy_pool}; }

/// Runs `body(task, thread)` as a job on an entered pool.
template <typename Body>
void run_tasks(Pool& pool, int64_t tasks, Body body) {
  const auto run = [](void* context, int64_t task, int thread) { (*static_cast<Body*>(context))(task, thread); };
  tenon_run_job(&pool, {run, &body, tasks});
}

class PoolOfThreads : public testing::TestWithParam<int> {};

TEST_P(PoolOfThreads, RunsEachTaskOnceAndNoThreadNumberTwiceAtOnce) {
  const OwnedPool pool = pool_of(GetParam());
  std::vector<std::atomic<bool>> busy(GetParam());
  for (int job = 0; job < 1000; ++job) {
    std::vector<int> runs(job * 7 % 101);
    ASSERT_TRUE(tenon_try_enter_pool(pool.get()));
    run_tasks(*pool, std::ssize(runs), [&](int64_t task, int thread) {
      EXPECT_FALSE(busy.at(thread).exchange(true));
      ++runs.at(task);
      busy[thread] = false;
    });
    tenon_leave_pool(pool.get());
    ASSERT_EQ(std::ranges::count(runs, 1), std::ssize(runs)) << "job " << job;
  }
}

TEST_P(PoolOfThreads, WakesEveryWorkerInTheDefaultFloatMode) {
  std::fesetround(FE_UPWARD);
  const OwnedPool pool = pool_of(GetParam());
  std::fesetround(FE_TONEAREST);
  std::this_thread::sleep_for(std::chrono::milliseconds(20));

  // No task ends until all have begun, so each needs a thread of its own.
  std::atomic<int> begun = 0;
  std::vector<int> modes(GetParam(), -1);
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  ASSERT_TRUE(tenon_try_enter_pool(pool.get()));
  run_tasks(*pool, GetParam(), [&](int64_t /*task*/, int thread) {
    modes.at(thread) = std::fegetround();
    ++begun;
    while (begun < GetParam() && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
  });
  tenon_leave_pool(pool.get());
  EXPECT_EQ(modes, std::vector(GetParam(), FE_TONEAREST));
}

INSTANTIATE_TEST_SUITE_P(Counts, PoolOfThreads, testing::Values(1, 2, 3, 9));

TEST(Pool, ServesOneCallerAtATime) {
  const OwnedPool pool = pool_of(2);
  ASSERT_TRUE(tenon_try_enter_pool(pool.get()));
  EXPECT_FALSE(tenon_try_enter_pool(pool.get()));
  tenon_leave_pool(pool.get());

  constexpr int kCallers = 4;
  constexpr int kJobs = 100;
  std::vector<int> runs(8);
  std::vector<std::jthread> callers(kCallers);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      for (int job = 0; job < kJobs; ++job) {
        while (!tenon_try_enter_pool(pool.get())) std::this_thread::yield();
        run_tasks(*pool, std::ssize(runs), [&](int64_t task, int /*thread*/) { ++runs[task]; });
        tenon_leave_pool(pool.get());
      }
    });
  }
  callers.clear();
  EXPECT_EQ(runs, std::vector(8, kCallers * kJobs));
}

}  // namespace
}  // namespace tenon::runtime
