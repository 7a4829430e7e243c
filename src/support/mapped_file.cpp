#include "support/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>

#include "support/error.h"

namespace tenon {
namespace {

int64_t time_written(const struct stat& status) {
  return status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec;
}

}  // namespace

std::shared_ptr<const MappedFile> MappedFile::open(const std::string& path) {
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) fail("cannot open {}: {}", path, std::strerror(errno));
  const std::unique_ptr<const int, void (*)(const int*)> closer(&descriptor, [](const int* open) { close(*open); });

  struct stat status{};
  if (fstat(descriptor, &status) != 0) fail("cannot read {}: {}", path, std::strerror(errno));
  if (S_ISDIR(status.st_mode)) fail("cannot read {}: it is a folder, not a file", path);
  if (!S_ISREG(status.st_mode)) fail("cannot read {}: it is not a regular file", path);

  std::shared_ptr<MappedFile> file(new MappedFile);
  if (status.st_size == 0) return file;
  void* address = mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (address == MAP_FAILED) fail("cannot read {}: {}", path, std::strerror(errno));
  file->address_ = address;
  file->size_ = status.st_size;
  file->path_ = std::filesystem::absolute(path);
  file->inode_ = status.st_ino;
  file->written_ = time_written(status);
  return file;
}

MappedFile::~MappedFile() {
  if (address_ != nullptr) munmap(address_, size_);
}

bool MappedFile::is_unchanged() const {
  struct stat status{};
  if (stat(path_.c_str(), &status) != 0 || status.st_ino != inode_) return true;
  return status.st_size == size_ && time_written(status) == written_;
}

void MappedFile::evict(std::string_view part) const {
  if (part.empty()) return;
  const size_t offset = part.data() - bytes().data();
  const size_t slack = offset % sysconf(_SC_PAGESIZE);
  madvise(static_cast<char*>(address_) + offset - slack, part.size() + slack, MADV_DONTNEED);
}

}  // namespace tenon
