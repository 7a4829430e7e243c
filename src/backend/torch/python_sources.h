// The Python that scripts copy their supporting functions from.
#pragma once

#include <string_view>

namespace tenon::torch {

/// The text of the file with that name in a back end's folder python/.
std::string_view python_source(std::string_view name);

}  // namespace tenon::torch
