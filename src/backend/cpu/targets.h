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
/// Whether this machine can run code for the target.
bool runs_here(const Target& target);

}  // namespace tenon::cpu
