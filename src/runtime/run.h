// One run of a plan, from its sizes to its last instruction.
#pragma once

#include "runtime/executor.h"
#include "runtime/sizes.h"
#include "runtime/workspace.h"

TENON_RUNTIME_BEGIN

typedef struct {
  Program program;
  Crew* crew;
  Circumstances circumstances;
  Workspace* workspace;
  const Host* host;
  Message* message;

  // These start as zeros.
  Pool* pool;
  char* scratch;
  int64_t scratch_bytes;  ///< For each thread.
  bool has_written_state;
} Run;

/// Whether the run succeeded. If not, its message says why.
TENON_RUNTIME bool tenon_follow_plan(Run* run);

TENON_RUNTIME_END
