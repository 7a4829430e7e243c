#include "runtime/pool.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cfenv>
#include <climits>
#include <csignal>
#include <cstdlib>
#include <ctime>
#include <new>

namespace tenon::runtime {

/// One thread, and its share of the job: it takes tasks from the front, in the order that prefetching expects, and
/// threads that have finished their own take from the back.
struct alignas(64) Member {
  std::atomic<uint64_t> share{0};  ///< The first task in the low half, and the end in the high half.
  Pool* pool = nullptr;
  pthread_t thread{};
  bool started = false;
};

struct Pool {
  int threads = 1;
  pid_t process = 0;
  Member* members = nullptr;

  alignas(64) std::atomic<uint32_t> generation{0};  ///< Counts jobs. Workers sleep on it.
  Job job;                                          ///< Valid for whoever holds an unfinished task.
  std::atomic<bool> entered{false};
  std::atomic<bool> stopping{false};
  std::atomic<int> sleepers{0};

  alignas(64) std::atomic<int64_t> unfinished{0};
};

namespace {

constexpr uint64_t kEndUnit = uint64_t{1} << 32;
constexpr int64_t kYieldAfterNanoseconds = 30'000;
constexpr int64_t kSpinBetweenRunsNanoseconds = 200'000;
constexpr int64_t kSpinInRunNanoseconds = 3'000'000;

int64_t nanoseconds() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

/// Spins until `ready` or `patient` says to stop. It soon offers its CPU to others, in case it shares one.
template <typename Ready, typename Patient>
bool spin(Ready ready, Patient patient) {
  for (int64_t start = 0;;) {
    for (int turn = 0; turn < 64; ++turn) {
      if (ready()) return true;
#if defined(__x86_64__)
      __builtin_ia32_pause();
#elif defined(__aarch64__)
      asm volatile("yield");
#endif
    }
    const int64_t now = nanoseconds();
    if (start == 0) start = now;
    if (!patient(now - start)) return false;
    if (now - start > kYieldAfterNanoseconds) sched_yield();
  }
}

/// Claims a task from one end of a member's share, or gives -1.
int64_t claim(Member& member, bool front) {
  uint64_t share = member.share.load(std::memory_order_relaxed);
  while (share % kEndUnit < share / kEndUnit) {
    if (member.share.compare_exchange_weak(share, front ? share + 1 : share - kEndUnit, std::memory_order_acquire)) {
      return static_cast<int64_t>(front ? share % kEndUnit : share / kEndUnit - 1);
    }
  }
  return -1;
}

void work(Pool& pool, int thread) {
  int64_t finished = 0;
  for (int distance = 0; distance < pool.threads; ++distance) {
    Member& member = pool.members[(thread + distance) % pool.threads];
    for (int64_t task = claim(member, distance == 0); task >= 0; task = claim(member, distance == 0)) {
      pool.job.run(pool.job.context, task, thread);
      ++finished;
    }
  }
  if (finished > 0) pool.unfinished.fetch_sub(finished, std::memory_order_release);
}

void* serve(void* argument) {
  auto* self = static_cast<Member*>(argument);
  Pool& pool = *self->pool;
  fesetenv(FE_DFL_ENV);
  for (uint32_t seen = 0; !pool.stopping.load();) {
    const auto has_news = [&] { return pool.generation.load() != seen; };
    const auto patient = [&](int64_t waited) {
      return waited <
             (pool.entered.load(std::memory_order_relaxed) ? kSpinInRunNanoseconds : kSpinBetweenRunsNanoseconds);
    };
    if (!spin(has_news, patient)) {
      pool.sleepers.fetch_add(1);
      while (!has_news()) syscall(SYS_futex, &pool.generation, FUTEX_WAIT_PRIVATE, seen, nullptr, nullptr, 0);
      pool.sleepers.fetch_sub(1);
    }
    seen = pool.generation.load();
    work(pool, static_cast<int>(self - pool.members));
  }
  return nullptr;
}

void announce(Pool& pool) {
  pool.generation.fetch_add(1);
  if (pool.sleepers.load() > 0) syscall(SYS_futex, &pool.generation, FUTEX_WAKE_PRIVATE, INT_MAX, nullptr, nullptr, 0);
}

}  // namespace

Pool* create_pool(int threads) {
  void* memory = aligned_alloc(alignof(Pool), sizeof(Pool) + threads * sizeof(Member));
  if (memory == nullptr) return nullptr;
  auto* pool = new (memory) Pool;
  pool->threads = threads;
  pool->process = getpid();
  pool->members = reinterpret_cast<Member*>(pool + 1);
  for (int thread = 0; thread < threads; ++thread) (new (pool->members + thread) Member)->pool = pool;

  // Signals are for the program's own threads. The share of a worker that cannot start is taken by the others.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  for (int thread = 1; thread < threads; ++thread) {
    Member& member = pool->members[thread];
    member.started = pthread_create(&member.thread, nullptr, serve, &member) == 0;
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return pool;
}

void destroy_pool(Pool* pool) {
  if (pool == nullptr) return;
  if (is_own(*pool)) {
    pool->stopping.store(true);
    announce(*pool);
    for (int thread = 1; thread < pool->threads; ++thread) {
      if (pool->members[thread].started) pthread_join(pool->members[thread].thread, nullptr);
    }
  }
  free(pool);
}

bool is_own(const Pool& pool) { return pool.process == getpid(); }

bool try_enter(Pool& pool) { return !pool.entered.exchange(true, std::memory_order_acquire); }

void run_job(Pool& pool, const Job& job) {
  pool.job = job;
  pool.unfinished.store(job.tasks, std::memory_order_relaxed);
  const auto boundary = [&](int thread) { return (job.tasks * thread + pool.threads - 1) / pool.threads; };
  for (int thread = 0; thread < pool.threads; ++thread) {
    pool.members[thread].share.store(boundary(thread) + boundary(thread + 1) * kEndUnit, std::memory_order_release);
  }
  announce(pool);
  work(pool, 0);
  spin([&] { return pool.unfinished.load(std::memory_order_acquire) == 0; }, [](int64_t) { return true; });
}

void leave(Pool& pool) { pool.entered.store(false, std::memory_order_release); }

}  // namespace tenon::runtime
