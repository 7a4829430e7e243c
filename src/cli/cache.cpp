// `tenon cache`: shows or clears the cache of compiled kernels.
#include "cli/commands.h"
#include "cli/console.h"
#include "driver/disk_cache.h"
#include "support/display.h"

namespace tenon::cli {

void cache_command(Parser& parser) {
  std::string action = "show";
  bool clear = false;
  parser.add(choice({"ACTION", "", "What to do, by default the first", /*optional=*/true}, "action", {"show", "clear"}),
             action);
  parser.flag("--clear", "The same as 'clear'", clear);
  parser.parse();
  clear = action == "clear" || clear;

  const CacheSettings settings = CacheSettings::from_environment();
  const DiskCache cache(settings, DiskCache::Missing::leave);
  const CacheUsage usage = clear ? cache.clear() : cache.usage();
  const std::string size = quantity(static_cast<double>(usage.bytes), "B");
  Table table("<<", "");
  table.add({"folder", settings.folder.empty() ? "none" : settings.folder});
  table.add({clear ? "removed" : "holds", fmt::format("{} in {}", counted(usage.entries, "kernel"), size)});
  table.add({"limit", quantity(static_cast<double>(settings.most_bytes), "B")});
  if (!cache.problem().empty()) table.add({"not used", cache.problem()});
  print(table.text());
}

}  // namespace tenon::cli
