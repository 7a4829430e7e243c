// The standard layout of source text.
#pragma once

#include <string>
#include <string_view>

namespace tenon::lang {

/// `text` with standard indentation, spacing and line ends. It keeps every token and comment, and where lines break.
/// `path` names the file in the `Error` that a syntax error throws, and its ending says what starts a comment.
std::string format_source(const std::string& path, std::string_view text);

}  // namespace tenon::lang
