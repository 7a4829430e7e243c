// Saying what a file is when it is not what was asked for.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tenon {

/// What `bytes` are, in words that follow "it is", if they are what a failed download leaves.
std::optional<std::string_view> failed_download(std::string_view bytes);

/// The same for a failed download, an empty file, or a file of a well-known format.
std::optional<std::string_view> foreign_kind(std::string_view bytes);

/// A clause on what `bytes` seem to be, with the remedy if there is one, such as "it is an HTML page, ...".
std::string describe_foreign(std::string_view bytes);

/// Whether `bytes` start as a JSON object does, after any byte-order mark and white space.
bool is_json_object(std::string_view bytes);

}  // namespace tenon
