// The threads of this process, which all its models share.
#pragma once

#include <memory>

#include "runtime/crew.h"

namespace tenon {

/// The crew for runs of this many threads. It lasts as long as anything holds it.
std::shared_ptr<runtime::Crew> shared_crew(int threads);

}  // namespace tenon
