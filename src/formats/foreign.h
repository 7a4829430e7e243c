// Saying what a file is when it is not what was asked for.
#pragma once

#include <string>
#include <string_view>

namespace tenon {

/// A clause on what `bytes` seem to be, with the remedy if there is one, such as "it is an HTML page, ...".
std::string describe_foreign(std::string_view bytes);

/// Whether `bytes` start as a JSON object does, after any byte-order mark and white space.
bool is_json_object(std::string_view bytes);

}  // namespace tenon
