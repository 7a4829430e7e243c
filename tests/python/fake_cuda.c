// Stands in for NVIDIA's driver: an sm_90 GPU with 64 MiB of the host's memory, whose kernels do nothing.
// When the process ends, it writes what it was asked to do on standard error.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int built, updated, replayed, instances, blocks, modules, drained;

__attribute__((destructor)) static void report(void) {
  fprintf(stderr, "built %d updated %d replayed %d drained %d, left %d\n", built, updated, replayed, drained,
          instances + blocks + modules);
}

#define DOES(name, effect) \
  int name() {             \
    effect;                \
    return 0;              \
  }
#define COPIES(name)                                   \
  int name(void* to, const void* from, size_t bytes) { \
    memcpy(to, from, bytes);                           \
    return 0;                                          \
  }
#define GIVES(name, effect) \
  int name(void** handle) { \
    *handle = &built;       \
    effect;                 \
    return 0;               \
  }

// clang-format off
DOES(cuInit, ) DOES(cuDeviceGet, ) DOES(cuDevicePrimaryCtxRelease_v2, ) DOES(cuCtxPushCurrent_v2, )
DOES(cuCtxPopCurrent_v2, ) DOES(cuStreamSynchronize, ) DOES(cuFuncSetAttribute, ) DOES(cuLaunchKernel, )
DOES(cuGraphDestroy, ) DOES(cuGraphAddDependencies_v2, ) DOES(cuCtxSynchronize, ++drained)
DOES(cuModuleUnload, --modules) DOES(cuGraphExecDestroy, --instances) DOES(cuGraphLaunch, ++replayed)
DOES(cuGraphExecKernelNodeSetParams_v2, ++updated)
GIVES(cuDevicePrimaryCtxRetain, ) GIVES(cuModuleGetFunction, ) GIVES(cuGraphCreate, ) GIVES(cuGraphAddKernelNode_v2, )
GIVES(cuGraphInstantiateWithFlags, ++built; ++instances)
COPIES(cuMemcpyHtoD_v2) COPIES(cuMemcpyDtoH_v2) COPIES(cuMemcpyDtoD_v2)

int cuGetErrorString(int status, const char** text) { *text = "it is only a fake"; return 0; }
int cuDeviceGetName(char* name) { strcpy(name, "Fake"); return 0; }
int cuDeviceTotalMem_v2(size_t* bytes) { *bytes = 64 << 20; return 0; }
int cuMemsetD8_v2(void* address, unsigned char value, size_t bytes) { memset(address, value, bytes); return 0; }
int cuMemFree_v2(void* address) { free(address); --blocks; return 0; }
// clang-format on

int cuDeviceGetAttribute(int* value, int attribute) {
  *value = attribute == 16 ? 132 : attribute == 75 ? 9 : attribute == 97 ? 227 << 10 : 0;
  return 0;
}

int cuDriverGetVersion(int* version) {
  *version = getenv("FAKE_CUDA_VERSION") ? atoi(getenv("FAKE_CUDA_VERSION")) : 13000;
  return 0;
}

// It takes all code to be from NVRTC 13.
int cuModuleLoadData(void** module, const void* image) {
  int version;
  cuDriverGetVersion(&version);
  if (version < 13000 || (size_t)image % 8 != 0) return 200;
  *module = &built;
  ++modules;
  return 0;
}

int cuMemAlloc_v2(void** address, size_t bytes) {
  if (bytes > 64 << 20) return 2;
  *address = calloc(1, bytes);
  ++blocks;
  return 0;
}
