// The C sources that a built library is compiled from, which Tenon carries as text.
#pragma once

#include <map>
#include <string_view>

namespace tenon::library {

/// The files of `runtime` and `driver/library/c`, by their paths under `src`.
const std::map<std::string_view, std::string_view>& c_sources();

}  // namespace tenon::library
