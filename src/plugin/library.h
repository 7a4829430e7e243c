// Loading a plugin. plugin.h is the interface that it implements.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ops/custom.h"

struct tenon_plugin;

namespace tenon {

/// A loaded plugin, which stays in memory for as long as anything that it supplied is in use.
class Plugin {
 public:
  /// Throws an `Error` that names the file if it is missing, is no plugin, or is for another version.
  explicit Plugin(const std::string& path);

  const tenon_plugin& contents() const { return *contents_; }

 private:
  std::unique_ptr<void, int (*)(void*)> library_;
  const tenon_plugin* contents_ = nullptr;
};
using Plugins = std::vector<std::shared_ptr<const Plugin>>;

/// Adds the plugin at `path` to `plugins` and its operators to `operators`, unless it is there already.
void load_plugin(const std::string& path, Plugins& plugins, CustomOperators& operators);

}  // namespace tenon
