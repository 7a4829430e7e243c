#include "runtime/cuda/cuda_device.h"

#include <pthread.h>
#include <stdlib.h>

#include "runtime/cuda/graphs.h"

typedef struct {
  Device device;
  CudaDriver driver;
  int number;
  void* context;
  pthread_mutex_t mutex;  ///< For the graphs.
  CudaGraphs graphs;
} Cuda;

/// Makes the device's context the thread's until `leave_cuda`.
static const CudaDriver* enter_cuda(Device* device) {
  const Cuda* cuda = (Cuda*)device;
  cuda->driver.push_context(cuda->context);
  return &cuda->driver;
}

static bool leave_cuda(const CudaDriver* driver, int status, const char* what, Message* message) {
  void* context = NULL;
  driver->pop_context(&context);
  return message != NULL && tenon_cuda_succeeded(driver, status, what, message);
}

static char* cuda_allocate(Device* device, int64_t bytes, Message* message) {
  const CudaDriver* driver = enter_cuda(device);
  void* address = NULL;
  const int status = driver->allocate(&address, (size_t)bytes + kDeviceSlack);
  if (leave_cuda(driver, status, "allocate memory", message)) return address;
  if (status == kCudaOutOfMemory) tenon_report_device_memory(message, bytes);
  return NULL;
}

static void cuda_release(Device* device, char* address) {
  const CudaDriver* driver = enter_cuda(device);
  driver->wait_for_stream(NULL);
  leave_cuda(driver, driver->release(address), NULL, NULL);
}

static bool cuda_clear(Device* device, char* address, int64_t bytes, Message* message) {
  const CudaDriver* driver = enter_cuda(device);
  return leave_cuda(driver, driver->fill(address, 0, bytes), "clear memory", message);
}

static bool cuda_copy(Device* device, void* to, const void* from, int64_t bytes, Direction direction,
                      Message* message) {
  const CudaDriver* driver = enter_cuda(device);
  const int status = (direction == kToDevice ? driver->copy_to_device
                      : direction == kToHost ? driver->copy_to_host
                                             : driver->copy_within)(to, from, bytes);
  return leave_cuda(driver, status, "copy memory", message);
}

static int load_cuda_module(const CudaDriver* driver, const DeviceCode* code, CudaKernel* kernel) {
  int status = driver->load_module(&kernel->module, code->bytes);
  if (status != 0) return status;
  status = driver->find_function(&kernel->function, kernel->module, "tenon_kernel");
  if (status == 0 && code->form.shared_bytes > 0)
    status = driver->set_function_attribute(kernel->function, kCudaMostDynamicSharedBytes, code->form.shared_bytes);
  if (status != 0) driver->unload_module(kernel->module);
  return status;
}

static DeviceKernel* cuda_load(Device* device, const DeviceCode* code, Message* message) {
  const CudaDriver* driver = enter_cuda(device);
  CudaKernel* kernel = malloc(sizeof(CudaKernel));
  if (kernel != NULL) *kernel = (CudaKernel){.form = code->form};
  const int status = kernel != NULL ? load_cuda_module(driver, code, kernel) : kCudaOutOfMemory;
  if (leave_cuda(driver, status, "load a kernel", message)) return (DeviceKernel*)kernel;
  free(kernel);
  return NULL;
}

static void cuda_unload(Device* device, DeviceKernel* kernel) {
  Cuda* cuda = (Cuda*)device;
  const CudaDriver* driver = enter_cuda(device);
  pthread_mutex_lock(&cuda->mutex);
  tenon_forget_graphs(driver, &cuda->graphs, kernel);
  pthread_mutex_unlock(&cuda->mutex);
  leave_cuda(driver, driver->unload_module(((CudaKernel*)kernel)->module), NULL, NULL);
  free(kernel);
}

static bool cuda_launch(Device* device, const Batch* batch, Message* message) {
  Cuda* cuda = (Cuda*)device;
  const CudaDriver* driver = enter_cuda(device);
  pthread_mutex_lock(&cuda->mutex);
  const int status = tenon_replay(driver, &cuda->graphs, batch);
  pthread_mutex_unlock(&cuda->mutex);
  return leave_cuda(driver, status, "launch a kernel", message);
}

static bool cuda_wait(Device* device, Message* message) {
  const CudaDriver* driver = enter_cuda(device);
  return leave_cuda(driver, driver->wait_for_stream(NULL), "finish a run", message);
}

static int start_cuda(Cuda* cuda, CudaFacts* facts) {
  const CudaDriver* driver = &cuda->driver;
  int major = 0;
  int minor = 0;
  size_t memory = 0;
  int status = driver->initialize(0);
  if (status == 0) status = driver->get_device(&cuda->number, 0);
  if (status == 0) status = driver->get_name(facts->name, sizeof facts->name, cuda->number);
  if (status == 0) status = driver->get_attribute(&major, kCudaMajor, cuda->number);
  if (status == 0) status = driver->get_attribute(&minor, kCudaMinor, cuda->number);
  if (status == 0) status = driver->get_attribute(&facts->processors, kCudaProcessors, cuda->number);
  if (status == 0) status = driver->get_attribute(&facts->shared_bytes, kCudaMostSharedBytes, cuda->number);
  if (status == 0) status = driver->get_memory(&memory, cuda->number);
  facts->architecture = 10 * major + minor;
  facts->memory_bytes = (int64_t)memory;
  return status != 0 ? status : driver->retain_context(&cuda->context, cuda->number);
}

Device* tenon_open_cuda(CudaFacts* facts, Message* message) {
  Cuda* cuda = calloc(1, sizeof(Cuda));
  if (cuda == NULL) {
    tenon_report(message, kNoMemory, "out of memory");
    return NULL;
  }
  if (!tenon_open_cuda_driver(&cuda->driver, message) ||
      !tenon_cuda_succeeded(&cuda->driver, start_cuda(cuda, facts), "open a GPU", message)) {
    free(cuda);
    return NULL;
  }
  pthread_mutex_init(&cuda->mutex, NULL);
  cuda->device =
      (Device){cuda_allocate, cuda_release, cuda_clear, cuda_copy, cuda_load, cuda_unload, cuda_launch, cuda_wait};
  return &cuda->device;
}

void tenon_close_cuda(Device* device) {
  Cuda* cuda = (Cuda*)device;
  cuda->driver.release_context(cuda->number);
  pthread_mutex_destroy(&cuda->mutex);
  free(cuda);
}

void tenon_drain_cuda(Device* device) {
  const CudaDriver* driver = enter_cuda(device);
  leave_cuda(driver, driver->wait_for_context(), NULL, NULL);
}
