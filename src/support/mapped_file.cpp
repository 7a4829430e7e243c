#include "support/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "support/error.h"

namespace tenon {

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
  return file;
}

MappedFile::~MappedFile() {
  if (address_ != nullptr) munmap(address_, size_);
}

void MappedFile::evict(std::string_view part) const {
  if (part.empty()) return;
  const size_t offset = part.data() - bytes().data();
  const size_t slack = offset % sysconf(_SC_PAGESIZE);
  madvise(static_cast<char*>(address_) + offset - slack, part.size() + slack, MADV_DONTNEED);
}

}  // namespace tenon
