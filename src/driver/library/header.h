// A library's public face: its C header, and the functions that the header declares.
#pragma once

#include <string>

#include "driver/library/contents.h"

namespace tenon::library {

/// The documented header, for C99 or C++, whose names start with `prefix`.
std::string header_text(const Contents& contents, const std::string& prefix);

/// C that defines the header's functions by the `tenon_library` called `table`.
std::string exports_text(const Contents& contents, const std::string& prefix, const std::string& table);

}  // namespace tenon::library
