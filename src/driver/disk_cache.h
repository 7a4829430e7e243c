// A bounded store of bytes by key, which any number of processes share without locks. docs/cache.md describes it.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace tenon {

/// Where a cache lies and how large it may grow.
struct CacheSettings {
  std::string folder;  ///< An absolute path, or empty for no cache.
  int64_t most_bytes = 0;

  /// What the environment asks for. Throws an `Error` if its size is not understood.
  static CacheSettings from_environment();
};

/// What a cache holds.
struct CacheUsage {
  int64_t entries = 0;
  int64_t bytes = 0;  ///< In whole blocks.
};

/// An open cache. Where its folder cannot be used or trusted, it finds nothing and keeps nothing.
class DiskCache {
 public:
  enum class Missing : uint8_t { create, leave };

  DiskCache(const CacheSettings& settings, Missing missing);
  ~DiskCache();

  /// Why the cache is not used, or nothing.
  const std::string& problem() const { return problem_; }

  /// What this build of Tenon stored under `key`, if it is whole.
  std::optional<std::string> find(std::string_view key) const;
  /// Stores `content` if it can, and drops the entries that were used longest ago if that breaks the bound.
  void store(std::string_view key, std::string_view content) const;

  CacheUsage usage() const;
  /// Removes the cache's own files and no others, and tells what they were. Throws an `Error` if it cannot.
  CacheUsage clear() const;

 private:
  class File;

  void account(int64_t bytes) const;
  void trim(const File& ledger) const;

  int64_t most_bytes_;
  std::string path_;
  std::unique_ptr<const File> folder_;  ///< Open even if it is not trusted, so that it can be cleared.
  std::string problem_;
};

}  // namespace tenon
