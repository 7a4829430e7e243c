// Measuring the speeds that the cost model needs. Each function fills in those of `given` that are 0.
#pragma once

#include "dist/cost.h"
#include "dist/world.h"

namespace tenon::dist {

/// For `ranks` of `options.threads` threads, without starting any. As many as fit on this machine share its memory, and
/// a link is taken to be a copy in it.
Speeds measure_here(Speeds given, int ranks, const CompileOptions& options);

/// All ranks measure at once, and each gets the least of their speeds. The link is that between the first and the last,
/// and the first also reads memory alone. `memory`, unless it is 0, limits the buffer that each one reads.
Speeds measure_together(Speeds given, World& world, const CompileOptions& options, int64_t memory);

}  // namespace tenon::dist
