#include "driver/guarded_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

namespace tenon {

GuardedMemory::~GuardedMemory() {
  for (const runtime::Pages& pages : mappings_) runtime::tenon_unmap_pages(pages);
}

void* GuardedMemory::copy(const void* content, int64_t bytes) {
  const int64_t page = sysconf(_SC_PAGESIZE);
  const int64_t length = (bytes + page - 1) / page * page;
  const runtime::Pages pages = mappings_.emplace_back(runtime::tenon_map_pages(length + 2 * page));
  if (pages.data == nullptr) return nullptr;
  char* end = pages.data + page + length;
  mprotect(pages.data, page, PROT_NONE);
  mprotect(end, page, PROT_NONE);
  return bytes > 0 ? std::memcpy(end - bytes, content, bytes) : end;
}

}  // namespace tenon
