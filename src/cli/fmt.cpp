// `tenon fmt`: rewrites source files in the standard layout.
#include <algorithm>
#include <filesystem>
#include <iostream>
#include <iterator>

#include "cli/commands.h"
#include "cli/console.h"
#include "lang/format.h"
#include "lang/language.h"
#include "support/mapped_file.h"
#include "support/output_file.h"
#include "support/text.h"

namespace tenon::cli {
namespace {

namespace fs = std::filesystem;

/// The file itself, or the source files in and under a folder, apart from hidden ones.
std::vector<std::string> sources_at(const std::string& path) {
  std::error_code failure;
  if (!fs::is_directory(path, failure)) return {path};
  std::vector<std::string> found;
  for (fs::recursive_directory_iterator at(path, failure); !failure && at != end(at); at.increment(failure)) {
    std::error_code dangling;
    if (at->path().filename().string().starts_with('.')) {
      at.disable_recursion_pending();
    } else if (lang::is_source_path(at->path().string()) && at->is_regular_file(dangling)) {
      found.push_back(at->path().lexically_normal());
    }
  }
  if (failure) fail("cannot read the folder '{}': {}", path, failure.message());
  std::ranges::sort(found);
  return found;
}

/// Whether the file, or standard input for "-", was in the standard layout already.
bool format_file(const std::string& path, bool only_check) {
  const bool is_pipe = path == "-";
  if (!is_pipe && !lang::is_source_path(path)) fail("'{}' is not a .tn or .th file", path);
  const std::string text = is_pipe ? std::string(std::istreambuf_iterator<char>(std::cin), {})
                                   : std::string(MappedFile::open(path)->bytes());
  const std::string formatted = lang::format_source(is_pipe ? "<input>" : path, text);
  if (!only_check && (is_pipe || formatted != text)) deliver(formatted, path);
  return formatted == text;
}

}  // namespace

void fmt_command(Parser& parser) {
  std::vector<std::string> paths;
  bool only_check = false;
  parser.add({"PATH", "", "Source files, folders of them, or - for standard input; by default, this folder", true},
             paths);
  parser.flag("--check", "Change nothing, and fail if any file would change", only_check);
  parser.parse();

  if (paths.empty()) paths = {"."};
  std::vector<std::string> faults;
  for (const std::string& path : paths) {
    for (const std::string& source : sources_at(path)) {
      try {
        if (!format_file(source, only_check) && only_check) faults.push_back(source + ": not in the standard layout");
      } catch (const lang::SourceError& error) {
        faults.emplace_back(error.what());
      }
    }
  }
  if (!faults.empty()) throw lang::SourceError(join(faults, "\n"));
}

}  // namespace tenon::cli
