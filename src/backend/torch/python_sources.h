// The Python that scripts copy their supporting functions from.
#pragma once

#include <map>
#include <string_view>

namespace tenon::torch {

/// The files in each back end's folder python/, by their paths under `src/backend`.
const std::map<std::string_view, std::string_view>& python_sources();

}  // namespace tenon::torch
