// The pools that several programs share, so that models which take turns do not leave threads spinning beside one
// another.
#pragma once

#include "runtime/pool.h"

TENON_RUNTIME_BEGIN

typedef struct Crew Crew;

/// Pools of `threads` threads each, as many as fill the processors and made as runs need them. Null if out of memory.
TENON_RUNTIME Crew* tenon_create_crew(int threads);
/// Stops the threads and frees the crew, which no run may be using.
TENON_RUNTIME void tenon_destroy_crew(Crew* crew);

/// The threads that a run uses.
TENON_RUNTIME int tenon_crew_threads(const Crew* crew);
/// A pool, entered, or null if the caller must work alone.
TENON_RUNTIME Pool* tenon_enter_crew(Crew* crew);

TENON_RUNTIME_END
