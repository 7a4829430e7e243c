// Telling one build of the compiler from another.
#pragma once

#include <string>

namespace tenon {

/// The linker's hash of the program or library that holds Tenon, with LLVM's version. Empty if the linker wrote none.
const std::string& build_id();

}  // namespace tenon
