// The part of NVIDIA's driver API that Tenon uses. It is declared here, so that building needs no toolkit.
#pragma once

#include <stddef.h>

#include "runtime/message.h"

TENON_RUNTIME_BEGIN

enum { kCudaOutOfMemory = 2, kCudaInvalidImage = 200, kCudaNoBinary = 209 };
enum { kCudaProcessors = 16, kCudaMajor = 75, kCudaMinor = 76, kCudaMostSharedBytes = 97 };  // CUdevice_attribute
enum { kCudaMostDynamicSharedBytes = 8 };                                                    // CUfunction_attribute

/// `CUDA_KERNEL_NODE_PARAMS_v2`.
typedef struct {
  void* function;
  unsigned grid[3];
  unsigned block[3];
  unsigned shared_bytes;
  void** arguments;
  void** extra;
  void* kernel;
  void* context;
} CudaNode;

/// `CUgraphEdgeData`. With zeros, a kernel starts when the one before has ended.
typedef struct {
  unsigned char from_port;
  unsigned char to_port;
  unsigned char type;
  unsigned char reserved[5];
} CudaEdge;
enum { kCudaProgrammatic = 1 };  // A port and a type.

/// Each function's field, its symbol and its parameters. Handles and the device's addresses are `void*`.
#define TENON_CUDA_FUNCTIONS(F)                                                                                        \
  F(error_text, cuGetErrorString, int, const char**)                                                                   \
  F(get_version, cuDriverGetVersion, int*)                                                                             \
  F(initialize, cuInit, unsigned)                                                                                      \
  F(get_device, cuDeviceGet, int*, int)                                                                                \
  F(get_name, cuDeviceGetName, char*, int, int)                                                                        \
  F(get_attribute, cuDeviceGetAttribute, int*, int, int)                                                               \
  F(get_memory, cuDeviceTotalMem_v2, size_t*, int)                                                                     \
  F(retain_context, cuDevicePrimaryCtxRetain, void**, int)                                                             \
  F(release_context, cuDevicePrimaryCtxRelease_v2, int)                                                                \
  F(push_context, cuCtxPushCurrent_v2, void*)                                                                          \
  F(pop_context, cuCtxPopCurrent_v2, void**)                                                                           \
  F(wait_for_context, cuCtxSynchronize, void)                                                                          \
  F(wait_for_stream, cuStreamSynchronize, void*)                                                                       \
  F(allocate, cuMemAlloc_v2, void**, size_t)                                                                           \
  F(release, cuMemFree_v2, void*)                                                                                      \
  F(fill, cuMemsetD8_v2, void*, unsigned char, size_t)                                                                 \
  F(copy_to_device, cuMemcpyHtoD_v2, void*, const void*, size_t)                                                       \
  F(copy_to_host, cuMemcpyDtoH_v2, void*, const void*, size_t)                                                         \
  F(copy_within, cuMemcpyDtoD_v2, void*, const void*, size_t)                                                          \
  F(load_module, cuModuleLoadData, void**, const void*)                                                                \
  F(unload_module, cuModuleUnload, void*)                                                                              \
  F(find_function, cuModuleGetFunction, void**, void*, const char*)                                                    \
  F(set_function_attribute, cuFuncSetAttribute, void*, int, int)                                                       \
  F(launch_kernel, cuLaunchKernel, void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*, \
    void**, void**)                                                                                                    \
  F(create_graph, cuGraphCreate, void**, unsigned)                                                                     \
  F(destroy_graph, cuGraphDestroy, void*)                                                                              \
  F(add_node, cuGraphAddKernelNode_v2, void**, void*, void* const*, size_t, const CudaNode*)                           \
  F(add_edges, cuGraphAddDependencies_v2, void*, void* const*, void* const*, const CudaEdge*, size_t)                  \
  F(instantiate, cuGraphInstantiateWithFlags, void**, void*, unsigned long long)                                       \
  F(destroy_instance, cuGraphExecDestroy, void*)                                                                       \
  F(update_node, cuGraphExecKernelNodeSetParams_v2, void*, void*, const CudaNode*)                                     \
  F(launch_graph, cuGraphLaunch, void*, void*)

typedef struct {
#define TENON_CUDA_FIELD(field, symbol, ...) int (*field)(__VA_ARGS__);
  TENON_CUDA_FUNCTIONS(TENON_CUDA_FIELD)
#undef TENON_CUDA_FIELD
} CudaDriver;

/// Opens the driver's library and finds its functions, or says what is missing.
TENON_RUNTIME bool tenon_open_cuda_driver(CudaDriver* driver, Message* message);
/// The major version of CUDA that the driver is for. It loads no code from a later one.
TENON_RUNTIME int tenon_cuda_major(const CudaDriver* driver);
/// Whether the driver's `status` is success. If not, `message` says that CUDA could not do `what`, and why.
TENON_RUNTIME bool tenon_cuda_succeeded(const CudaDriver* driver, int status, const char* what, Message* message);

TENON_RUNTIME_END
