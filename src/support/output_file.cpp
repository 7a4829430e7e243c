#include "support/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <random>
#include <utility>

namespace tenon {
namespace {

namespace fs = std::filesystem;

/// Where the links at the end of `path` lead, whether or not anything is there yet.
fs::path follow_links(fs::path path) {
  constexpr int kMaxLinks = 40;
  for (int link = 0; link < kMaxLinks; ++link) {
    std::error_code not_a_link;
    const fs::path target = fs::read_symlink(path, not_a_link);
    if (not_a_link) break;
    path = path.parent_path() / target;
  }
  return path;
}

/// Whether the file is the one behind standard output, which a shell may have opened for appending.
bool is_standard_output(const struct stat& file) {
  struct stat output{};
  return fstat(STDOUT_FILENO, &output) == 0 && output.st_dev == file.st_dev && output.st_ino == file.st_ino;
}

/// The path through which a file without a name can be given one.
std::string path_of(int descriptor) { return fmt::format("/proc/self/fd/{}", descriptor); }

/// Starts the file that will be at `path`. If possible it has no name yet, so a kill leaves no half of it.
int open_new(const fs::path& path) {
  const int descriptor = open((path.parent_path() / ".").c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666);
  if (descriptor >= 0 && access(path_of(descriptor).c_str(), F_OK) == 0) return descriptor;
  if (descriptor >= 0) close(descriptor);
  return open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
}

/// Whether the file that `open_new` started is now at `path`.
bool give_name(int descriptor, const std::string& path) {
  return access(path.c_str(), F_OK) == 0 ||
         linkat(AT_FDCWD, path_of(descriptor).c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW) == 0;
}

}  // namespace

OutputFile::OutputFile(std::string path) : path_(std::move(path)) {
  if (path_.empty()) fail("cannot write a file whose name is empty");
  struct stat existing{};
  const bool exists = stat(path_.c_str(), &existing) == 0;
  if (!exists && errno != ENOENT) fail_with_errno();
  if (exists && S_ISDIR(existing.st_mode)) fail("cannot write {}: it is a folder, not a file", path_);
  if (exists && access(path_.c_str(), W_OK) != 0) fail_with_errno();

  if (exists && is_standard_output(existing)) {
    descriptor_ = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
  } else if (exists && !S_ISREG(existing.st_mode)) {
    descriptor_ = open(path_.c_str(), O_WRONLY | O_CLOEXEC);
  } else {
    destination_ = follow_links(path_);
    const fs::path folder = fs::path(destination_).parent_path();
    std::random_device random;
    temporary_ = folder / fmt::format(".tenon-{:08x}{:08x}.part", random(), random());
    descriptor_ = open_new(temporary_);
    if (descriptor_ < 0 && errno == ENOENT) fail("cannot write {}: there is no folder {}", path_, folder.string());
    if (descriptor_ >= 0 && exists) fchmod(descriptor_, existing.st_mode & 0777);
  }
  if (descriptor_ < 0) fail_with_errno();
}

OutputFile::~OutputFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void OutputFile::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno == EINTR) continue;
    if (written < 0 && errno == EPIPE) throw ClosedPipe(fmt::format("cannot write {}: its reader has gone", path_));
    if (written < 0) fail_with_errno();
    bytes.remove_prefix(written);
  }
}

void OutputFile::commit() {
  if (!temporary_.empty()) {
    // A cut in power must not lose both the old file and the new one.
    const bool replaces = access(destination_.c_str(), F_OK) == 0;
    if (replaces && fdatasync(descriptor_) != 0 && errno != EINVAL) fail_with_errno();
    if (!give_name(descriptor_, temporary_)) fail_with_errno();
  }
  if (close(std::exchange(descriptor_, -1)) != 0) fail_with_errno();
  if (!temporary_.empty() && rename(temporary_.c_str(), destination_.c_str()) != 0) fail_with_errno();
  temporary_.clear();
}

void OutputFile::fail_with_errno() const { fail("cannot write {}: {}", path_, std::strerror(errno)); }

void check_writable(const std::string& path) {
  // Opening and closing a pipe would tell its reader that the data has ended.
  std::error_code ignored;
  if (!fs::is_fifo(path, ignored)) const OutputFile trial(path);
}

void write_file(const std::string& path, std::string_view content) {
  OutputFile file(path);
  file.write(content);
  file.commit();
}

}  // namespace tenon
