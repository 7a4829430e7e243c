#include "runtime/pool.h"

#include <fenv.h>
#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/// One thread, and its share of the job: it takes tasks from the front, in the order that prefetching expects, and
/// threads that have finished their own take from the back.
typedef struct {
  _Alignas(64) _Atomic uint64_t share;  ///< The first task in the low half, and the end in the high half.
  Pool* pool;
  pthread_t thread;
  bool started;
} Member;

struct Pool {
  int threads;
  pid_t process;

  _Alignas(64) _Atomic uint32_t generation;  ///< Counts jobs. Workers sleep on it.
  Job job;                                   ///< Valid for whoever holds an unfinished task.
  _Atomic int entered;
  _Atomic int stopping;
  _Atomic int sleepers;

  _Alignas(64) _Atomic int64_t unfinished;
  Member members[];
};

static const uint64_t kEndUnit = UINT64_C(1) << 32;
enum { kYieldAfterNanoseconds = 30000, kSpinBetweenRunsNanoseconds = 200000, kSpinInRunNanoseconds = 3000000 };

/// A wait by spinning, which starts as zeros.
typedef struct {
  uint32_t turns;
  int64_t start;
  int64_t nanoseconds;
} Spin;

/// Lets a moment pass. It soon offers the CPU to others, in case the thread shares one.
static void spin_once(Spin* spin) {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("yield");
#endif
  if (++spin->turns % 64 != 0) return;
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  const int64_t now = time.tv_sec * 1000000000 + time.tv_nsec;
  if (spin->start == 0) spin->start = now;
  spin->nanoseconds = now - spin->start;
  if (spin->nanoseconds > kYieldAfterNanoseconds) sched_yield();
}

/// Claims a task from one end of a member's share, or gives -1.
static int64_t claim_task(Member* member, bool front) {
  uint64_t share = atomic_load_explicit(&member->share, memory_order_relaxed);
  while (share % kEndUnit < share / kEndUnit) {
    if (atomic_compare_exchange_weak_explicit(&member->share, &share, front ? share + 1 : share - kEndUnit,
                                              memory_order_acquire, memory_order_relaxed)) {
      return (int64_t)(front ? share % kEndUnit : share / kEndUnit - 1);
    }
  }
  return -1;
}

static void do_tasks(Pool* pool, int thread) {
  int64_t finished = 0;
  for (int distance = 0; distance < pool->threads; ++distance) {
    Member* member = pool->members + (thread + distance) % pool->threads;
    for (int64_t task = claim_task(member, distance == 0); task >= 0; task = claim_task(member, distance == 0)) {
      pool->job.run(pool->job.context, task, thread);
      ++finished;
    }
  }
  if (finished > 0) atomic_fetch_sub_explicit(&pool->unfinished, finished, memory_order_release);
}

static void await_job(Pool* pool, uint32_t seen) {
  for (Spin spin = {0}; pool->generation == seen; spin_once(&spin)) {
    const bool in_run = atomic_load_explicit(&pool->entered, memory_order_relaxed);
    if (spin.nanoseconds < (in_run ? kSpinInRunNanoseconds : kSpinBetweenRunsNanoseconds)) continue;
    ++pool->sleepers;
    while (pool->generation == seen) syscall(SYS_futex, &pool->generation, FUTEX_WAIT_PRIVATE, seen, NULL, NULL, 0);
    --pool->sleepers;
  }
}

static void* serve_pool(void* argument) {
  Member* self = argument;
  Pool* pool = self->pool;
  fesetenv(FE_DFL_ENV);
  for (uint32_t seen = 0; !pool->stopping;) {
    await_job(pool, seen);
    seen = pool->generation;
    do_tasks(pool, (int)(self - pool->members));
  }
  return NULL;
}

static void announce_job(Pool* pool) {
  ++pool->generation;
  if (pool->sleepers > 0) syscall(SYS_futex, &pool->generation, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

Pool* tenon_create_pool(int threads) {
  const size_t bytes = sizeof(Pool) + threads * sizeof(Member);
  Pool* pool = aligned_alloc(_Alignof(Pool), bytes);
  if (pool == NULL) return NULL;
  memset(pool, 0, bytes);
  pool->threads = threads;
  pool->process = getpid();

  // Signals are for the program's own threads. The share of a worker that cannot start is taken by the others.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  for (int thread = 1; thread < threads; ++thread) {
    Member* member = pool->members + thread;
    member->pool = pool;
    member->started = pthread_create(&member->thread, NULL, serve_pool, member) == 0;
  }
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  return pool;
}

void tenon_destroy_pool(Pool* pool) {
  if (pool == NULL) return;
  if (tenon_is_own_pool(pool)) {
    pool->stopping = 1;
    announce_job(pool);
    for (int thread = 1; thread < pool->threads; ++thread) {
      if (pool->members[thread].started) pthread_join(pool->members[thread].thread, NULL);
    }
  }
  free(pool);
}

bool tenon_is_own_pool(const Pool* pool) { return pool->process == getpid(); }

bool tenon_try_enter_pool(Pool* pool) { return !atomic_exchange_explicit(&pool->entered, 1, memory_order_acquire); }

void tenon_run_job(Pool* pool, Job job) {
  pool->job = job;
  atomic_store_explicit(&pool->unfinished, job.tasks, memory_order_relaxed);
  for (uint64_t thread = 0, first = 0, threads = pool->threads; thread < threads; ++thread) {
    const uint64_t end = (job.tasks * (thread + 1) + threads - 1) / threads;
    atomic_store_explicit(&pool->members[thread].share, first + end * kEndUnit, memory_order_release);
    first = end;
  }
  announce_job(pool);
  do_tasks(pool, 0);
  for (Spin spin = {0}; atomic_load_explicit(&pool->unfinished, memory_order_acquire) != 0;) spin_once(&spin);
}

void tenon_leave_pool(Pool* pool) { atomic_store_explicit(&pool->entered, 0, memory_order_release); }
