// Static libraries.
#pragma once

#include <string>
#include <vector>

namespace tenon::cpu {

/// Writes the object files at `members` into an archive with an index, without dates, owners or folders.
void write_archive(const std::string& path, const std::vector<std::string>& members);

}  // namespace tenon::cpu
