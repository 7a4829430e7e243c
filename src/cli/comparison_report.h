// Showing a comparison to people and to tools.
#pragma once

#include <cstdint>
#include <string>

#include "driver/compare/comparison.h"

namespace tenon::cli {

/// Which values the table has.
enum class Listing : uint8_t { outputs, all };

/// A table of errors, the first difference, and where any NaN is born.
std::string comparison_text(const Comparison& comparison, Listing listing);

/// The same as one JSON object, in which an infinite error is null.
std::string comparison_json(const Comparison& comparison);

}  // namespace tenon::cli
