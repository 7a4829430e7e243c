// How many threads are worth running.
#pragma once

namespace tenon::runtime {

/// The CPUs that the process may run on, limited by its cgroup's quota.
int available_processors();

/// The CPUs' worth of time, rounded up, that the cgroups (v1 or v2) listed in the file `membership` allow under the
/// mount point `root`, or 0 if they set no quota.
int cgroup_quota(const char* membership, const char* root);

}  // namespace tenon::runtime
