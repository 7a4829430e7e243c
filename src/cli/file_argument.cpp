#include "cli/file_argument.h"

#include <cstdlib>
#include <filesystem>

#include "cli/model_arguments.h"
#include "support/error.h"

namespace tenon::cli {
namespace {

namespace fs = std::filesystem;

/// Whether `text`, though it holds '=', is a path: something is there, or it names a folder that exists.
bool is_path(const fs::path& text) {
  std::error_code ignored;
  return fs::exists(text, ignored) || (text.parent_path() != "/" && fs::is_directory(text.parent_path(), ignored));
}

/// Not every shell expands a tilde after '='.
std::string with_home(const std::string& path) {
  const char* home = std::getenv("HOME");
  return home != nullptr && path.starts_with("~/") ? home + path.substr(1) : path;
}

}  // namespace

FileArgument split_file_argument(const std::string& text, std::span<const Port> ports, std::string_view noun) {
  const Port* named = nullptr;
  for (const Port& port : ports) {
    if (text.starts_with(port.name + '=') && (named == nullptr || port.name.size() > named->name.size())) named = &port;
  }
  if (named != nullptr) {
    if (text.size() == named->name.size() + 1) misuse("expected a file after '{}'", text);
    return {named, with_home(text.substr(named->name.size() + 1))};
  }
  const size_t equals = text.find('=');
  if (equals == std::string::npos || is_path(text)) return {nullptr, text};
  fail("the model has no {} named '{}'; it has {}", noun, text.substr(0, equals), quoted_list(names_of(ports)));
}

std::vector<std::string> names_of(std::span<const Port> ports) {
  std::vector<std::string> names;
  for (const bool has_default : {false, true}) {
    for (const Port& port : ports) {
      if (port.has_default == has_default) names.push_back(port.name);
    }
  }
  return names;
}

}  // namespace tenon::cli
