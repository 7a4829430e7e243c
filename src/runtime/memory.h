// Large blocks of memory, straight from the system.
#pragma once

#include <cstdint>

namespace tenon::runtime {

/// Pages that are zero at first, and huge where the block is large enough.
struct Pages {
  char* data = nullptr;
  int64_t bytes = 0;
};

/// At least `bytes` bytes, or no `data` if the system refuses.
Pages map_pages(int64_t bytes);
/// Gives the pages back.
void unmap_pages(Pages pages);

}  // namespace tenon::runtime
