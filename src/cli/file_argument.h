// The values of `-i` and `-o`: NAME=FILE, or FILE alone.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "driver/model.h"

namespace tenon::cli {

/// A file, and the port that it is for.
struct FileArgument {
  const Port* port = nullptr;  ///< Null if the argument names none.
  std::string path;
};

/// Splits `text` after the longest name among `ports`, since both a name and a path may hold '='. A name that is not
/// there is an `Error` that lists those that are; `noun` is "input" or "output".
FileArgument split_file_argument(const std::string& text, std::span<const Port> ports, std::string_view noun);

/// The names of those of `ports` that have no default, then of the others.
std::vector<std::string> names_of(std::span<const Port> ports);

}  // namespace tenon::cli
