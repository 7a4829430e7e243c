// Why a run failed.
#pragma once

#include "runtime/plan_format.h"

TENON_RUNTIME_BEGIN

/// A tensor that the caller gives: dense, row-major, and aligned for its element type.
typedef struct {
  const void* data;
  const int64_t* shape;
  int32_t rank;
  bool is_on_device;  ///< Only for a program that runs on one.
} Argument;

typedef enum {
  kBadInput = 1,  ///< A shape or a value of an input does not suit the model.
  kNoMemory,
  kStopped,
  kHostFailed,
  kUnknownPlan,
  kDeviceFailed,
} Failure;

typedef struct {
  Failure failure;
  char text[4096];  ///< It ends in a zero byte. What does not fit is cut off.
} Message;

/// Makes `text` the message, and returns false for the caller to pass on.
TENON_RUNTIME bool tenon_report(Message* message, Failure failure, const char* text);
/// The same for a message of the plan about bad input, with its marks filled in. `given` may be null.
TENON_RUNTIME bool tenon_report_marked(Message* message, const PlanHeader* plan, Table text, int64_t first,
                                       int64_t second, const Argument* given);
/// The same for a block of memory that could not be had.
TENON_RUNTIME bool tenon_report_memory(Message* message, int64_t bytes);
TENON_RUNTIME bool tenon_report_device_memory(Message* message, int64_t bytes);

TENON_RUNTIME_END
