// Large blocks of memory, straight from the system.
#pragma once

#include "runtime/linkage.h"

TENON_RUNTIME_BEGIN

/// Pages that are zero at first, and huge where the block is large enough.
typedef struct {
  char* data;
  int64_t bytes;
} Pages;

/// From this size on, a block gets huge pages.
enum { kLeastHugeBlock = 512 << 10 };

/// At least `bytes` bytes, or no `data` if the system refuses.
TENON_RUNTIME Pages tenon_map_pages(int64_t bytes);
/// Gives the pages back.
TENON_RUNTIME void tenon_unmap_pages(Pages pages);

TENON_RUNTIME_END
