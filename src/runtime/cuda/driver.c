#include "runtime/cuda/driver.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

static bool find_cuda_function(void* library, const char* symbol, void** function, Message* message) {
  *function = dlsym(library, symbol);
  if (*function != NULL) return true;
  message->failure = kDeviceFailed;
  snprintf(message->text, sizeof message->text, "NVIDIA's driver is too old: it lacks %s", symbol);
  return false;
}

bool tenon_open_cuda_driver(CudaDriver* driver, Message* message) {
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == NULL) {
    message->failure = kDeviceFailed;
    snprintf(message->text, sizeof message->text, "CUDA needs an NVIDIA GPU and its driver, which was not found (%s)",
             dlerror());
    return false;
  }
#define TENON_CUDA_FIND(field, symbol, ...) &&find_cuda_function(library, #symbol, (void**)&driver->field, message)
  return true TENON_CUDA_FUNCTIONS(TENON_CUDA_FIND);
#undef TENON_CUDA_FIND
}

int tenon_cuda_major(const CudaDriver* driver) {
  int version = 0;
  driver->get_version(&version);
  return version / 1000;
}

bool tenon_cuda_succeeded(const CudaDriver* driver, int status, const char* what, Message* message) {
  if (status == 0) return true;
  const char* reason = NULL;
  driver->error_text(status, &reason);
  message->failure = status == kCudaOutOfMemory ? kNoMemory : kDeviceFailed;
  snprintf(message->text, sizeof message->text, "CUDA could not %s: %s (error %d)", what,
           reason != NULL ? reason : "unknown error", status);
  if (status != kCudaInvalidImage && status != kCudaNoBinary) return false;
  const size_t length = strlen(message->text);
  snprintf(message->text + length, sizeof message->text - length,
           "; the driver is for CUDA %d, so if a later NVRTC made the code, update the driver or set TENON_NVRTC",
           tenon_cuda_major(driver));
  return false;
}
