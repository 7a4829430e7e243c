#include "runtime/memory.h"

#include <sys/mman.h>

namespace tenon::runtime {

Pages map_pages(int64_t bytes) {
  constexpr int64_t kHugePage = 2 << 20;
  if (bytes > INT64_MAX / 2) return {};
  const bool huge = bytes >= kHugePage / 4;
  const int64_t length = huge ? (bytes + kHugePage - 1) / kHugePage * kHugePage : bytes + 1;
  const int64_t slack = huge ? kHugePage : 0;
  void* mapping = mmap(nullptr, length + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return {};
  char* data = static_cast<char*>(mapping);
  if (!huge) return {data, length};

  const auto before = static_cast<int64_t>(-reinterpret_cast<uintptr_t>(data) % kHugePage);
  if (before > 0) munmap(data, before);
  munmap(data + before + length, slack - before);
  madvise(data + before, length, MADV_HUGEPAGE);
  return {data + before, length};
}

void unmap_pages(Pages pages) {
  if (pages.data != nullptr) munmap(pages.data, pages.bytes);
}

}  // namespace tenon::runtime
