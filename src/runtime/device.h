// What the runtime needs of a GPU. Its addresses are held as pointers, which the host must not follow.
#pragma once

#include "runtime/message.h"

TENON_RUNTIME_BEGIN

/// How a kernel must be launched.
typedef struct {
  int32_t threads;  ///< In a block.
  int32_t shared_bytes;
  int32_t starts_early;  ///< Whether it waits by itself for the kernel before it.
} LaunchForm;

/// A kernel as its compiler left it.
typedef struct {
  const void* bytes;
  int64_t length;
  LaunchForm form;
} DeviceCode;

/// A kernel that a device has loaded.
typedef struct DeviceKernel DeviceKernel;

/// A kernel's one argument is a row of 64-bit words: these, then the address of each buffer, then each size.
enum { kFaultWord, kLaunchWord, kScratchWord, kFixedWords };

/// Where the first kernel that meets a fault says so. It is zeros until then.
typedef struct {
  uint32_t fault;
  uint32_t launch;
  int64_t values[2];
} FaultRecord;

typedef struct {
  const DeviceKernel* kernel;
  int64_t blocks;
  int64_t first_word;
  int64_t word_count;
} DeviceLaunch;

/// Launches, each of which sees all that those before it wrote.
typedef struct {
  DeviceLaunch* launches;
  int64_t count;
  int64_t* words;
  int64_t word_count;
} Batch;

typedef enum { kToDevice, kToHost, kWithinDevice } Direction;

/// Kernels may take the address of a buffer to be a multiple of this.
enum { kDeviceAlignment = 16 };
/// A device gives this much more than it is asked for, as a kernel may read at the address of an empty buffer.
enum { kDeviceSlack = 64 };

/// A device does its work in the order of the calls, which may return sooner. Several threads may call at once.
/// A function that gives null or false has said why in the message.
typedef struct Device Device;
struct Device {
  char* (*allocate)(Device* device, int64_t bytes, Message* message);
  void (*release)(Device* device, char* address);
  /// Fills what `allocate` gave with zeros.
  bool (*clear)(Device* device, char* address, int64_t bytes, Message* message);
  /// The host's memory is done with when this returns.
  bool (*copy)(Device* device, void* to, const void* from, int64_t bytes, Direction direction, Message* message);
  DeviceKernel* (*load)(Device* device, const DeviceCode* code, Message* message);
  void (*unload)(Device* device, DeviceKernel* kernel);
  bool (*launch)(Device* device, const Batch* batch, Message* message);
  /// Returns when all the work so far is done.
  bool (*wait)(Device* device, Message* message);
};

TENON_RUNTIME_END
