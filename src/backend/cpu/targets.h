// The CPUs that code can be generated for.
#pragma once

#include <string>
#include <vector>

#include "ir/target.h"

namespace tenon::cpu {

/// The names of the targets for users. `find_target` also takes "x86-64-v4-split", which is for tests.
std::vector<std::string> target_names();
/// The target with that name, where "native" is the best that this machine runs. Throws an `Error` if there is none.
Target find_target(const std::string& name);
/// What a library for that name carries, the best first: for "native", every target of this machine's architecture.
std::vector<Target> library_targets(const std::string& name);
/// Whether the target has this machine's architecture, so that the system's C compiler serves it.
bool is_host_architecture(const Target& target);
/// Whether this machine can run code for the target.
bool runs_here(const Target& target);

}  // namespace tenon::cpu
