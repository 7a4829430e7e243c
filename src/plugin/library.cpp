#include "plugin/library.h"

#include <dlfcn.h>
#include <elf.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <span>

#include "plugin/c_operator.h"
#include "plugin/plugin.h"
#include "support/error.h"
#include "support/mapped_file.h"

namespace tenon {
namespace {

/// The system's loader crashes on a library that is cut short. The table of sections comes last in one.
void check_whole(const std::string& path) {
  const std::shared_ptr<const MappedFile> file = MappedFile::open(path);
  const std::string_view bytes = file->bytes();
  Elf64_Ehdr header{};
  if (bytes.size() < sizeof header || !bytes.starts_with(ELFMAG)) fail("{} is not a shared library", path);
  std::memcpy(&header, bytes.data(), sizeof header);
  const bool is_whole = header.e_shoff + uint64_t{header.e_shnum} * header.e_shentsize <= bytes.size();
  if (header.e_ident[EI_CLASS] == ELFCLASS64 && !is_whole) fail("{} is cut short", path);
}

template <typename Entry>
std::span<const Entry> table(const Entry* entries, int32_t count, std::string_view what) {
  if (count < 0 || (count > 0 && entries == nullptr)) fail("its table of {} is malformed", what);
  return {entries, static_cast<size_t>(count)};
}

bool is_name(const char* text) { return text != nullptr && *text != '\0'; }

void check_contents(const tenon_plugin& plugin) {
  if (plugin.version != TENON_PLUGIN_VERSION) {
    fail("it is for version {} of the interface, and this Tenon has version {}; build it with this Tenon's plugin.h",
         plugin.version, TENON_PLUGIN_VERSION);
  }
  for (const tenon_operator& entry : table(plugin.operators, plugin.operator_count, "operators")) {
    if (!is_name(entry.name)) fail("one of its operators has no name");
    if (entry.shape_rule == nullptr || entry.compute == nullptr)
      fail("its operator '{}' needs both 'shape_rule' and 'compute'", entry.name);
  }
  for (const tenon_backend& entry : table(plugin.backends, plugin.backend_count, "back ends")) {
    if (!is_name(entry.name)) fail("one of its back ends has no name");
    if (entry.claims == nullptr || entry.run == nullptr)
      fail("its back end '{}' needs both 'claims' and 'run'", entry.name);
  }
}

}  // namespace

Plugin::Plugin(const std::string& path) : library_(nullptr, dlclose) {
  try {
    check_whole(path);
    // Without a folder, the name would be looked for among the system's libraries.
    library_.reset(dlopen(std::filesystem::absolute(path).c_str(), RTLD_NOW | RTLD_LOCAL));
    if (!library_) throw Error(dlerror());
    const auto entry = reinterpret_cast<decltype(&tenon_plugin_main)>(dlsym(library_.get(), "tenon_plugin_main"));
    if (entry == nullptr) fail("it does not define tenon_plugin_main");
    contents_ = entry();
    if (contents_ == nullptr) fail("its tenon_plugin_main returned null");
    check_contents(*contents_);
  } catch (const Error& error) {
    fail("cannot load the plugin '{}': {}", path, error.what());
  }
}

void load_plugin(const std::string& path, Plugins& plugins, CustomOperators& operators) {
  const auto plugin = std::make_shared<const Plugin>(path);
  const tenon_plugin& contents = plugin->contents();
  if (std::ranges::any_of(plugins, [&](const auto& other) { return &other->contents() == &contents; })) return;
  for (const tenon_operator& entry : std::span(contents.operators, contents.operator_count))
    add_operator(operators, operator_of({plugin, &entry}));
  plugins.push_back(plugin);
}

}  // namespace tenon
