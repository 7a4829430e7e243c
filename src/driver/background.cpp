#include "driver/background.h"

#include <pthread.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

#include "driver/float_mode.h"

namespace tenon {
namespace {

/// About a tenth of a busy processor. Less would keep `fork` and `exit` waiting for seconds.
constexpr int kNiceness = 10;

/// Is held during a step, in which a thread may hold LLVM's locks and use its static objects.
class Gate {
 public:
  /// Whoever waits holds the turn, so a thread that leaves cannot enter again before them.
  std::unique_lock<std::mutex> enter() {
    const std::scoped_lock waiting(turn_);
    return std::unique_lock(inside_);
  }
  void hold() {
    turn_.lock();
    inside_.lock();
  }
  void release() {
    inside_.unlock();
    turn_.unlock();
  }

  bool is_closed = false;

 private:
  std::mutex turn_;
  std::mutex inside_;
};

Gate& gate() {
  static constinit Gate instance;
  return instance;
}

void close_gate() {
  const std::unique_lock inside = gate().enter();
  gate().is_closed = true;
}

/// `exit` destroys its thread's objects before any static one. A handler from `atexit` would come after the static
/// objects that are made later than it, so it serves only a process that exits from another thread.
bool close_gate_with_main_thread() noexcept {
  struct Closer {
    ~Closer() { close_gate(); }
  };
  if (gettid() != getpid()) return false;
  static thread_local const Closer kCloser;
  return true;
}
[[maybe_unused]] const bool kClosesWithMainThread = close_gate_with_main_thread();

void work(std::function<bool()> step) {
  const sched_param none{};
  pthread_setschedparam(pthread_self(), SCHED_BATCH, &none);
  setpriority(PRIO_PROCESS, gettid(), std::max(getpriority(PRIO_PROCESS, gettid()), kNiceness));
  const DefaultFloatMode mode;
  while (step) {
    std::unique_lock inside = gate().enter();
    if (gate().is_closed) {
      // Even to destroy the step is no longer safe.
      inside.unlock();
      for (;;) pause();
    }
    try {
      if (!step()) step = nullptr;
    } catch (...) {
      step = nullptr;
    }
  }
}

}  // namespace

bool in_background(std::function<bool()> step) {
  static const bool kIsGuarded =
      pthread_atfork([] { gate().hold(); }, [] { gate().release(); }, [] { gate().release(); }) == 0 &&
      std::atexit(close_gate) == 0;
  // Signals are for the program's own threads.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  bool has_started = kIsGuarded;
  try {
    if (kIsGuarded) std::thread(work, std::move(step)).detach();
  } catch (const std::system_error&) {
    has_started = false;
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return has_started;
}

}  // namespace tenon
