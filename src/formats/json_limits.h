// The bounds on a JSON text, whose parsed form can take fifty times its bytes and is copied by recursion.
#pragma once

#include <string_view>

namespace tenon {

/// Throws an `Error` that starts with `what` if `text` is too long, too deep or has too many values. It takes no
/// memory, and leaves the syntax to the parser.
void check_json_limits(std::string_view text, std::string_view what);

}  // namespace tenon
