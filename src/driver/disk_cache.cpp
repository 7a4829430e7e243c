#include "driver/disk_cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <charconv>
#include <cstdlib>
#include <filesystem>
#include <random>
#include <system_error>
#include <utility>
#include <vector>

#include "driver/build_id.h"
#include "support/error.h"
#include "support/hash.h"

namespace tenon {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kDefaultBytes = 256 << 20;
constexpr int64_t kLargestEntry = 64 << 20;
constexpr int64_t kBlock = 4096;
constexpr size_t kHashLength = 32;
constexpr std::string_view kFormat = "tenon kernel 1";
constexpr std::string_view kWhole = ".kernel";
constexpr std::string_view kUnfinished = ".kernel-part";
/// A file with a byte for each block that entries take. Appending is atomic, so its length is a shared counter.
constexpr const char* kLedger = "tenon-ledger";

std::string_view variable(const char* name) {
  const char* value = secure_getenv(name);
  return value == nullptr ? "" : value;
}

int64_t parse_bytes(std::string_view text) {
  constexpr std::string_view kUnits = "KMGT";
  int64_t number = -1;
  const std::string_view unit(std::from_chars(text.begin(), text.end(), number).ptr, text.end());
  const size_t power =
      unit.size() == 1 ? kUnits.find(static_cast<char>(std::toupper(static_cast<unsigned char>(unit[0])))) + 1 : 0;
  if (number < 0 || (power == 0 && !unit.empty()) || number > INT64_MAX >> (10 * power))
    fail("TENON_CACHE_SIZE must be a whole number of bytes, or one with K, M, G or T after it, but is '{}'", text);
  return number << (10 * power);
}

fs::path chosen_folder() {
  if (const fs::path own = variable("TENON_CACHE_DIR"); !own.empty()) return own;
  if (const fs::path caches = variable("XDG_CACHE_HOME"); caches.is_absolute()) return caches / "tenon";
  const fs::path home = variable("HOME");
  return home.is_absolute() ? home / ".cache" / "tenon" : "";
}

std::string last_error() { return std::generic_category().message(errno); }

/// Whether nobody but this user and root can have written the file.
bool is_private(const struct stat& file) {
  return (file.st_uid == geteuid() || file.st_uid == 0) && (file.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

void make_private_folders(const fs::path& path) {
  if (mkdir(path.c_str(), 0700) == 0 || errno != ENOENT || !path.has_relative_path()) return;
  make_private_folders(path.parent_path());
  mkdir(path.c_str(), 0700);
}

int64_t blocks_of(int64_t bytes) { return std::max<int64_t>((bytes + kBlock - 1) / kBlock, 1); }

std::string name_for(std::string_view key) {
  return content_key(fmt::format("{}\n{}\n{}", kFormat, build_id(), key)) + std::string(kWhole);
}

/// What an entry starts with. It holds the name, so that an entry is good for nothing under another.
std::string header_for(std::string_view name, std::string_view content) {
  return fmt::format("{} {} {}\n", kFormat, name, content_key(content));
}

struct Entry {
  std::pair<int64_t, int64_t> used;
  std::string name;
  int64_t blocks = 0;
};

/// The files in the folder that have the names of entries, finished or not.
std::vector<Entry> list_entries(int folder) {
  std::vector<Entry> entries;
  const int own = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (own < 0) return entries;
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(fdopendir(own), closedir);
  if (!listing) close(own);
  while (const dirent* item = listing ? readdir(listing.get()) : nullptr) {
    const std::string_view name = item->d_name;
    if (name.find_first_not_of("0123456789abcdef") != kHashLength) continue;
    if (name.substr(kHashLength) != kWhole && name.substr(kHashLength) != kUnfinished) continue;
    struct stat file{};
    if (fstatat(folder, item->d_name, &file, AT_SYMLINK_NOFOLLOW) == 0 && !S_ISDIR(file.st_mode))
      entries.push_back({{file.st_mtim.tv_sec, file.st_mtim.tv_nsec}, item->d_name, blocks_of(file.st_size)});
  }
  return entries;
}

}  // namespace

/// An open file. Opening follows no link and waits for no pipe.
class DiskCache::File {
 public:
  File(int folder, const std::string& name, int flags)
      : descriptor_(openat(folder, name.c_str(), flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0644)) {}
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File() {
    if (descriptor_ >= 0) close(descriptor_);
  }

  int descriptor() const { return descriptor_; }
  /// All zeros if the file is not open.
  struct stat status() const {
    struct stat file{};
    if (descriptor_ >= 0) fstat(descriptor_, &file);
    return file;
  }
  bool append(std::string_view bytes) const {
    return descriptor_ >= 0 && write(descriptor_, bytes.data(), bytes.size()) == std::ssize(bytes);
  }

 private:
  int descriptor_;
};

CacheSettings CacheSettings::from_environment() {
  const std::string_view size = variable("TENON_CACHE_SIZE");
  std::error_code no_folder;
  return {fs::absolute(chosen_folder(), no_folder), size.empty() ? kDefaultBytes : parse_bytes(size)};
}

DiskCache::DiskCache(const CacheSettings& settings, Missing missing)
    : most_bytes_(settings.most_bytes), path_(fs::path(settings.folder) / "kernels") {
  if (settings.folder.empty()) {
    problem_ = "none of TENON_CACHE_DIR, XDG_CACHE_HOME and HOME names a folder";
    return;
  }
  if (missing == Missing::create && most_bytes_ > 0) make_private_folders(path_);
  // Everything is reached through this descriptor, so the folder that is judged is the one that is used.
  folder_ = std::make_unique<File>(AT_FDCWD, path_, O_RDONLY | O_DIRECTORY);
  struct stat outer{};
  if (folder_->descriptor() < 0) {
    if (errno != ENOENT || missing == Missing::create)
      problem_ = fmt::format("cannot open {}: {}", path_, last_error());
    folder_ = nullptr;
  } else if (!is_private(folder_->status())) {
    problem_ = "another user can write to " + path_;
  }
  if (stat(settings.folder.c_str(), &outer) == 0 && S_ISDIR(outer.st_mode) && (outer.st_mode & S_IWOTH) != 0)
    problem_ = "every user can write to " + settings.folder;
  if (most_bytes_ == 0) problem_ = "its size is 0";
  if (build_id().empty()) problem_ = "Tenon was linked without a build id";
}

DiskCache::~DiskCache() = default;

std::optional<std::string> DiskCache::find(std::string_view key) const {
  if (!folder_ || !problem_.empty()) return std::nullopt;
  const std::string name = name_for(key);
  const File file(folder_->descriptor(), name, O_RDONLY);
  const struct stat status = file.status();
  if (!S_ISREG(status.st_mode) || !is_private(status) || status.st_size > kLargestEntry) return std::nullopt;
  std::string bytes(status.st_size, '\0');
  if (read(file.descriptor(), bytes.data(), bytes.size()) != status.st_size) return std::nullopt;
  const size_t start = bytes.find('\n') + 1;
  std::string content = bytes.substr(start);
  if (bytes.substr(0, start) != header_for(name, content)) return std::nullopt;
  futimens(file.descriptor(), nullptr);
  return content;
}

void DiskCache::store(std::string_view key, std::string_view content) const {
  if (!folder_ || !problem_.empty()) return;
  const std::string name = name_for(key);
  const std::string bytes = header_for(name, content) + std::string(content);
  if (std::ssize(bytes) > std::min(kLargestEntry, most_bytes_)) return;
  std::random_device random;
  const std::string part = fmt::format("{}{:08x}{:08x}{}", name.substr(0, 16), random(), random(), kUnfinished);
  const int folder = folder_->descriptor();
  // Nothing is synchronised with the disk: the checksum refuses what a crash leaves.
  if (File(folder, part, O_WRONLY | O_CREAT | O_EXCL).append(bytes) &&
      renameat(folder, part.c_str(), folder, name.c_str()) == 0) {
    account(std::ssize(bytes));
  } else {
    unlinkat(folder, part.c_str(), 0);
  }
}

void DiskCache::account(int64_t bytes) const {
  const File ledger(folder_->descriptor(), kLedger, O_WRONLY | O_CREAT | O_APPEND);
  const struct stat status = ledger.status();
  const int64_t blocks = blocks_of(bytes);
  const bool is_counted = S_ISREG(status.st_mode) && status.st_size > 0 && ledger.append(std::string(blocks, '\0'));
  if (!is_counted || status.st_size + blocks > most_bytes_ / kBlock) trim(ledger);
}

// It leaves a quarter free, so that the folder is seldom listed.
void DiskCache::trim(const File& ledger) const {
  std::vector<Entry> entries = list_entries(folder_->descriptor());
  std::ranges::sort(entries, {}, &Entry::used);
  int64_t blocks = 0;
  for (const Entry& entry : entries) blocks += entry.blocks;
  const int64_t most = most_bytes_ / kBlock;
  const int64_t wanted = most - most / 4;
  for (const Entry& entry : entries) {
    if (blocks <= wanted) break;
    unlinkat(folder_->descriptor(), entry.name.c_str(), 0);
    blocks -= entry.blocks;
  }
  if (ftruncate(ledger.descriptor(), blocks) != 0) unlinkat(folder_->descriptor(), kLedger, 0);
}

CacheUsage DiskCache::usage() const {
  CacheUsage usage;
  if (!folder_) return usage;
  for (const Entry& entry : list_entries(folder_->descriptor())) {
    usage.entries += entry.name.ends_with(kWhole) ? 1 : 0;
    usage.bytes += entry.blocks * kBlock;
  }
  return usage;
}

CacheUsage DiskCache::clear() const {
  const CacheUsage before = usage();
  if (!folder_) return before;
  std::vector<Entry> files = list_entries(folder_->descriptor());
  files.push_back({.name = kLedger});
  for (const Entry& file : files) {
    if (unlinkat(folder_->descriptor(), file.name.c_str(), 0) != 0 && errno != ENOENT)
      fail("cannot remove {}/{}: {}", path_, file.name, last_error());
  }
  return before;
}

}  // namespace tenon
