// How many threads are worth running.
#pragma once

#include "runtime/linkage.h"

TENON_RUNTIME_BEGIN

/// The CPUs that the process may run on, limited by its cgroup's quota.
TENON_RUNTIME int tenon_available_processors(void);

/// The CPUs' worth of time, rounded up, that the cgroups (v1 or v2) listed in the file `membership` allow under the
/// mount point `root`, or 0 if they set no quota.
TENON_RUNTIME int tenon_cgroup_quota(const char* membership, const char* root);

TENON_RUNTIME_END
