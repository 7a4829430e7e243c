// Finding and mapping the file that holds a library's weights.
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "driver/library/c/built.h"
#include "driver/library/c/elements.h"
#include "runtime/memory.h"

/// Writes the path of the weights beside the file that holds this code. The system's list of mappings knows that
/// file whether it is a program or a library, and wherever the process has moved since.
static bool find_weights_beside(char path[PATH_MAX]) {
  FILE* mappings = fopen("/proc/self/maps", "re");
  if (mappings == NULL) return false;
  const uintptr_t here = (uintptr_t)&find_weights_beside;
  bool found = false;
  char* line = NULL;
  for (size_t capacity = 0; !found && getline(&line, &capacity, mappings) > 0;) {
    char* rest = NULL;
    const char* file = strchr(line, '/');
    if (here < strtoumax(line, &rest, 16) || here >= strtoumax(rest + 1, NULL, 16) || file == NULL) continue;
    found = snprintf(path, PATH_MAX, "%.*s/%s", (int)(strrchr(file, '/') - file), file, kBuilt.weights_file) < PATH_MAX;
  }
  free(line);
  fclose(mappings);
  return found;
}

/// The stamp holds a hash of the weights, so comparing it and the length spares reading them.
static tenon_status map_open_weights(int file, const char* path, Pages* mapping, tenon_error* error) {
  char stamp[kWeightsHeaderBytes];
  const ssize_t length = strlen(kBuilt.weights_stamp);
  if (pread(file, stamp, length, 0) != length || memcmp(stamp, kBuilt.weights_stamp, length) != 0)
    return failure(error, TENON_BAD_WEIGHTS, "%s does not hold the weights that '%s' was built with", path,
                   kBuilt.signature.name);
  const int64_t bytes = kWeightsHeaderBytes + kBuilt.weight_bytes;
  const int64_t present = lseek(file, 0, SEEK_END);
  if (present != bytes)
    return failure(error, TENON_BAD_WEIGHTS, "%s is damaged: it has %" PRId64 " bytes, not %" PRId64, path, present,
                   bytes);
  char* data = mmap(NULL, bytes, PROT_READ, MAP_PRIVATE, file, 0);
  if (data == MAP_FAILED)
    return failure(error, errno == ENOMEM ? TENON_OUT_OF_MEMORY : TENON_BAD_WEIGHTS, "cannot map %s: %s", path,
                   strerror(errno));
  *mapping = (Pages){data, bytes};
  return TENON_OK;
}

/// Maps the file at `path`, or if that is null the one beside the library.
static tenon_status map_weights(const char* path, Pages* mapping, tenon_error* error) {
  char beside[PATH_MAX];
  if (path == NULL && !find_weights_beside(beside))
    return failure(error, TENON_BAD_WEIGHTS, "cannot tell where the library lies; give the path of %s",
                   kBuilt.weights_file);
  if (path == NULL) path = beside;
  const int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return failure(error, TENON_BAD_WEIGHTS, "cannot read the weights in %s: %s", path, strerror(errno));
  const tenon_status status = map_open_weights(file, path, mapping, error);
  close(file);
  return status;
}
