// The arguments that say how ranks divide a model.
#pragma once

#include <string>

#include "cli/parser.h"
#include "dist/choice.h"

namespace tenon::cli {

/// Declares `--parallel`, `--memory` and what tunes the choice of a split.
void declare_split(Parser& parser, dist::SplitOptions& options);

/// The bytes that a text such as "512MB" or "1.5GiB" names, or a `UsageError` about `option`.
int64_t byte_amount(std::string_view option, const std::string& text);

}  // namespace tenon::cli
