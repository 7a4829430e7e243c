#include "runtime/memory.h"

#include <stddef.h>
#include <sys/mman.h>

Pages tenon_map_pages(int64_t bytes) {
  const int64_t huge_page = 2 << 20;
  if (bytes > INT64_MAX / 2) return (Pages){0};
  const bool huge = bytes >= kLeastHugeBlock;
  const int64_t length = huge ? (bytes + huge_page - 1) / huge_page * huge_page : bytes + 1;
  const int64_t slack = huge ? huge_page : 0;
  char* data = mmap(NULL, length + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) return (Pages){0};
  if (!huge) return (Pages){data, length};

  const int64_t before = (int64_t)(-(uintptr_t)data % huge_page);
  if (before > 0) munmap(data, before);
  munmap(data + before + length, slack - before);
  madvise(data + before, length, MADV_HUGEPAGE);
  return (Pages){data + before, length};
}

void tenon_unmap_pages(Pages pages) {
  if (pages.data != NULL) munmap(pages.data, pages.bytes);
}
