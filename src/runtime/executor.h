// Executing a plan. This folder needs only the C library: no exceptions, and nothing from the C++ one.
#pragma once

#include <atomic>
#include <cstdint>

#include "runtime/message.h"
#include "runtime/plan_format.h"

namespace tenon::runtime {

/// A compiled model, which outlives its executor.
struct Program {
  const PlanHeader* plan = nullptr;
  const KernelFunction* kernels = nullptr;
  const char* weights = nullptr;
};

/// What a run asks of its caller. Every function gets `context` first.
struct Host {
  void* context = nullptr;
  /// Gives memory for an output, or null if there is none.
  void* (*allocate_output)(void* context, int32_t output, const int64_t* shape) = nullptr;
  /// Carries out a step that has no kernel. Needed only by plans that have one.
  bool (*run_step)(void* context, int32_t step, void* const* buffers, const int64_t* sizes, Message& message) = nullptr;
  /// Optional. Is told when each step starts, and with the number of steps when the last has ended.
  void (*observe)(void* context, int32_t step) = nullptr;
  /// Optional. Gives other memory, with the same content, for a buffer that is not an output.
  void* (*relocate)(void* context, const void* buffer, int64_t bytes) = nullptr;
};

struct Pool;
struct Workspace;

/// The threads and the working memory of one program.
class Executor {
 public:
  Executor(const Program& program, int threads) : program_(program), threads_(threads) {}
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  ~Executor();

  /// Runs the plan on one argument for each of its inputs, or says in `message` why not. Several threads may call at
  /// once: one gets the pool, and the others work alone.
  bool run(const Argument* inputs, const Host& host, Message& message);

 private:
  friend class Run;

  /// The pool, entered, or null if it cannot be had.
  Pool* enter_pool();

  Program program_;
  int threads_;
  std::atomic<Pool*> pool_{nullptr};
  std::atomic<Workspace*> idle_workspaces_[64] = {};
};

}  // namespace tenon::runtime
