// Completion in a shell. Its script asks `tenon __complete WORD...`, which answers from the commands' own options.
#pragma once

#include <span>
#include <string>

#include "cli/commands.h"

namespace tenon::cli {

/// What the last of `words`, which follow "tenon", may become: on each line a word, a tab and what it means. With no
/// line, a shell offers the names of files.
std::string candidates(std::span<const Command> commands, std::span<const char* const> words);

}  // namespace tenon::cli
