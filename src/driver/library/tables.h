// The one C file that is written for a model: its data, and the runtime around it.
#pragma once

#include <string>

#include "driver/library/contents.h"
#include "driver/library/toolchain.h"

namespace tenon::library {

/// What a file that holds these weights starts with: the format's version, and their length and hash.
std::string weights_stamp(const WeightPool& weights);

/// The source, which defines nothing public but the `tenon_library` called `table`. The files that it includes are
/// written into the toolchain's folder.
std::string tables_source(const Contents& contents, const std::string& stamp, const std::string& prefix,
                          const std::string& table, const Toolchain& toolchain);

}  // namespace tenon::library
