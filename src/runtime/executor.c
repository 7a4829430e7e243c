#include "runtime/executor.h"

#include <fenv.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "runtime/run.h"

enum { kMostIdleWorkspaces = 64 };

struct Executor {
  Program program;
  Crew* crew;
  _Atomic int64_t runs;
  _Atomic(Workspace*) idle[kMostIdleWorkspaces];
};

Executor* tenon_create_executor(Program program, Crew* crew) {
  Executor* executor = calloc(1, sizeof(Executor));
  if (executor == NULL) return NULL;
  executor->program = program;
  executor->crew = crew;
  return executor;
}

void tenon_destroy_executor(Executor* executor) {
  for (int number = 0; executor != NULL && number < kMostIdleWorkspaces; ++number)
    tenon_destroy_workspace(executor->program.plan, executor->program.device, executor->idle[number]);
  free(executor);
}

static Workspace* take_workspace(Executor* executor) {
  for (int number = 0; number < kMostIdleWorkspaces; ++number) {
    if (atomic_load_explicit(&executor->idle[number], memory_order_relaxed) == NULL) continue;
    Workspace* workspace = atomic_exchange(&executor->idle[number], NULL);
    if (workspace != NULL) return workspace;
  }
  return tenon_create_workspace(executor->program.plan);
}

static void keep_workspace(Executor* executor, Workspace* workspace) {
  for (int number = 0; number < kMostIdleWorkspaces; ++number) {
    Workspace* none = NULL;
    if (atomic_compare_exchange_strong(&executor->idle[number], &none, workspace)) return;
  }
  tenon_destroy_workspace(executor->program.plan, executor->program.device, workspace);
}

bool tenon_execute(Executor* executor, const Argument* inputs, const Host* host, Message* message) {
  const PlanHeader* plan = executor->program.plan;
  if (plan->magic != kPlanMagic || plan->version != kPlanVersion)
    return tenon_report(message, kUnknownPlan, "the plan is of a format that this runtime does not know");
  Workspace* workspace = take_workspace(executor);
  if (workspace == NULL) return tenon_report(message, kNoMemory, "out of memory");
  Run run = {.program = executor->program,
             .crew = executor->crew,
             .circumstances = {inputs, tenon_crew_threads(executor->crew), executor->runs++},
             .workspace = workspace,
             .host = host,
             .message = message};

  // Another library may have turned on flush-to-zero or another rounding.
  fenv_t callers;
  fegetenv(&callers);
  fesetenv(FE_DFL_ENV);
  const bool succeeded = tenon_follow_plan(&run);
  fesetenv(&callers);
  keep_workspace(executor, workspace);
  return succeeded;
}
