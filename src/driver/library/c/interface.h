/* What every library that Tenon builds has in common: version 1 of the interface. What is here keeps its meaning. */
#ifndef TENON_INTERFACE_1
#define TENON_INTERFACE_1

/* NOLINTBEGIN(modernize-use-using) */
#include <stddef.h>
#include <stdint.h>

/* What a call returns. A call that fails leaves the model usable. */
typedef enum tenon_status {
  TENON_OK = 0,
  TENON_BAD_CALL = 1,         /* A null pointer, or an option out of range. */
  TENON_BAD_INPUT = 2,        /* An input is missing, or has the wrong type, shape or values. */
  TENON_OUT_OF_MEMORY = 3,    /* The system refused memory. */
  TENON_UNSUPPORTED_CPU = 4,  /* The library has no code for this processor. */
  TENON_BAD_WEIGHTS = 5,      /* The weights file is missing, cut short, or another build's. */
  TENON_OUTPUT_TOO_LARGE = 6, /* An output does not fit the memory that the caller gave. */
  TENON_STOPPED = 7,          /* The caller asked for the run to stop. */
  TENON_BAD_MODEL = 8,        /* Only from libtenon: the model does not compile. */
  TENON_INTERNAL_ERROR = 9,   /* Only from libtenon: a fault in Tenon itself. */
  TENON_DEVICE_FAILED = 10    /* The GPU or its driver is missing, or has failed. */
} tenon_status;

/* Why a call failed, as text that ends in a zero byte. */
typedef struct tenon_error {
  char message[1024];
} tenon_error;

/* The type of a tensor's elements. A bool is one byte, 0 or 1. A complex number is its real part, then the other. */
typedef enum tenon_type {
  TENON_ABSENT = 0, /* An input that is left to its default. */
  TENON_BOOL = 1,
  TENON_I8 = 2,
  TENON_I16 = 3,
  TENON_I32 = 4,
  TENON_I64 = 5,
  TENON_U8 = 6,
  TENON_U16 = 7,
  TENON_U32 = 8,
  TENON_U64 = 9,
  TENON_F16 = 10,
  TENON_BF16 = 11,
  TENON_F32 = 12,
  TENON_F64 = 13,
  TENON_COMPLEX64 = 14,
  TENON_COMPLEX128 = 15,
  /* Each of these takes the low bits of one byte. */
  TENON_FP8 = 16, /* E4M3FN. */
  TENON_FP8_E4M3FNUZ = 17,
  TENON_FP8_E5M2 = 18,
  TENON_FP8_E5M2FNUZ = 19,
  TENON_FP8_E8M0 = 20,
  TENON_FP4 = 21,
  TENON_INT4 = 22,
  TENON_UINT4 = 23,
  TENON_INT2 = 24,
  TENON_UINT2 = 25
} tenon_type;

enum { TENON_MAX_RANK = 32 };

/* Dense data in row-major order, aligned for its type. */
typedef struct tenon_tensor {
  const void* data;
  tenon_type type;
  int32_t rank;
  int64_t shape[TENON_MAX_RANK];
} tenon_tensor;

/* Memory of the caller's for an output. */
typedef struct tenon_buffer {
  void* data;
  size_t bytes;
} tenon_buffer;

/* An input or an output of a model. */
typedef struct tenon_port {
  const char* name;
  tenon_type type;
  int32_t rank;
  const int64_t* shape;          /* -1 for a size that is known only at run time. */
  const char* const* size_names; /* Each size as text: a number, a name or a formula. */
  int32_t has_default;           /* Whether a run may leave this input out. */
} tenon_port;

/* What a model takes and gives. */
typedef struct tenon_signature {
  const char* name;
  int32_t input_count;
  const tenon_port* inputs;
  int32_t output_count;
  const tenon_port* outputs;
} tenon_signature;

/* How to open a model. Zero in any field is the default. */
typedef struct tenon_options {
  int32_t threads;          /* Up to 1024. By default, as many as the CPU affinity and the cgroup's quota allow. */
  const char* weights_path; /* By default, the file beside the library. Unused if the weights are embedded. */
  const char* target;       /* An instruction set, such as "x86-64-v3". By default, the best that the processor runs. */
} tenon_options;

/* What a caller may add to a run. Zero in any field leaves that out. */
typedef struct tenon_run_options {
  /* Memory for each output, which overlaps no input and no other buffer. Then there is nothing to release. If one is
     too small, the result is TENON_OUTPUT_TOO_LARGE and its `bytes` becomes what it needs. */
  tenon_buffer* buffers;
  void* context;                    /* Is given to the next two, which are called on the caller's thread. */
  int (*is_stopped)(void* context); /* Is asked at each turn of a loop in the model. */
  /* Is told when each step of `tenon plan` starts, and -1 when it ends. A run that is not the usual one tells none. */
  void (*observe)(void* context, int32_t step);
} tenon_run_options;

/* The functions of a library's header without the model's name, for a program that loads libraries with dlopen.
   A shared library exports `const tenon_library* tenon_library_1(void)`. */
typedef struct tenon_library {
  const char* identity; /* A hash of the build, in hexadecimal. */
  const tenon_signature* signature;
  tenon_status (*open)(const tenon_options* options, void** model, tenon_error* error);
  tenon_status (*run_with)(void* model, const tenon_tensor* inputs, tenon_tensor* outputs,
                           const tenon_run_options* options, tenon_error* error);
  void (*release)(tenon_tensor* outputs);
  const char* (*target)(const void* model);
  int32_t (*threads)(const void* model);
  void (*close)(void* model);
} tenon_library;
/* NOLINTEND(modernize-use-using) */

#endif
