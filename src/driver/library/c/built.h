// What `tenon build` writes down about one model, for the code in this folder to run it by.
#pragma once

#include "driver/library/c/interface.h"
#include "driver/library/c/state_interface.h"
#include "runtime/device.h"

/// A library has a plan for the usual run, and may have one for any other.
enum { kUsualPlan, kGeneralPlan, kPlanKinds };

/// The plans for one instruction set.
typedef struct {
  const char* target;
  const PlanHeader* plans[kPlanKinds];
  const KernelFunction* kernels[kPlanKinds];
  // For a GPU, in place of those.
  const DeviceCode* device_code[kPlanKinds];
  int32_t kernel_counts[kPlanKinds];
} BuiltCode;

/// How the plans treat an input.
typedef struct {
  bool is_taken[kPlanKinds];  ///< If not, the plan holds the default as a constant.
  bool is_pinned;             ///< No value but the default will do.
  int64_t default_offset;     ///< Into the weights, if the input is pinned or a plan takes it.
  const int64_t* default_shape;
} BuiltInput;

/// A weight that is made when the model is opened. Its elements lie evenly within `reach` of `mean`.
typedef struct {
  int64_t offset;  ///< From the stored weights, before which it lies.
  int64_t count;
  tenon_type type;
  uint64_t key;
  float mean;
  float reach;
} SeededWeight;

/// A weights file is a header of this size, which starts with `Built::weights_stamp`, and then the weights.
enum { kWeightsHeaderBytes = 4096 };

typedef struct {
  char identity[33];
  tenon_signature signature;
  const BuiltInput* inputs;
  int32_t code_count;
  const BuiltCode* codes;  ///< The best first.
  bool assumes_sizes;      ///< Whether the usual plan takes sizes with different names to be equal.
  int64_t weight_bytes;
  const char* weights;  ///< Null if they are in a file.
  const char* weights_file;
  const char* weights_stamp;
  int64_t seeded_bytes;
  int32_t seeded_count;
  const SeededWeight* seeded;
} Built;

/// Where a tensor lies in the state.
typedef struct {
  int64_t offset;
  int64_t bytes;
  int64_t start;  ///< The offset of its first value in the weights, or -1 for zeros.
} StatePlace;

typedef struct {
  int32_t count;
  const tenon_port* ports;
  const StatePlace* places;
  int64_t bytes;
} BuiltState;

/// The generated source defines them.
static const Built kBuilt;
static const BuiltState kBuiltState;
