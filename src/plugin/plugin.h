/* The interface of a plugin: a shared library, in C99 or C++, that supplies operators and back ends.

     static const tenon_operator operators[] = {{.name = "twice", .shape_rule = same_shape, .compute = twice}};
     static const tenon_plugin plugin = {TENON_PLUGIN_VERSION, 1, operators, 0, NULL};
     const tenon_plugin* tenon_plugin_main(void) { return &plugin; }

   A plugin links to nothing of Tenon's. Its functions have no effects, throw nothing, and may be called by several
   threads at once. One that fails says why in `error` and returns another status than TENON_OK. What a function is
   given lasts until it returns. */
#ifndef TENON_PLUGIN_H
#define TENON_PLUGIN_H

#include <stdio.h>
#include <string.h>
#include <tenon/interface.h>

/* Tenon loads only a plugin that was built with its own number here. */
#define TENON_PLUGIN_VERSION 1

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-use-using, modernize-use-nullptr) */

/* Before a run, a size that is not known yet is a handle, which is a large negative number. It can be copied, and
   compared with another: equal handles are equal sizes. Only `tenon_sizes` can compute with it. */
#define TENON_IS_HANDLE(size) ((size) <= -(INT64_C(1) << 48))
/* What a shape rule gives for a size that depends on the inputs' values. */
#define TENON_MEASURED INT64_MIN

enum { TENON_MAX_RESULTS = 64 };

typedef enum tenon_arithmetic {
  TENON_ADD,
  TENON_SUBTRACT,
  TENON_MULTIPLY,
  TENON_DIVIDE, /* By a positive size, rounding down. */
  TENON_MIN,
  TENON_MAX
} tenon_arithmetic;

typedef enum tenon_relation { TENON_EQUAL, TENON_AT_MOST } tenon_relation;

/* What a shape rule can do with sizes, whether they are numbers or handles. */
typedef struct tenon_sizes {
  int64_t (*combine)(struct tenon_sizes* self, int64_t left, tenon_arithmetic how, int64_t right);
  /* Makes it an error, now or before a run, unless the relation holds. In `message`, {0} and {1} show the two sides. */
  void (*require)(struct tenon_sizes* self, int64_t left, tenon_relation how, int64_t right, const char* message);
} tenon_sizes;

/* An attribute of an ONNX node, or a compile-time argument of an `extern fn`. One value is a list of one. Of the four
   pointers, those that do not apply are null. */
typedef struct tenon_attribute {
  const char* name;
  int32_t count;
  const int64_t* integers; /* Also for bools. A shape rule may find handles here. */
  const double* reals;     /* Also for integers, unless one is a handle. */
  const char* const* texts;
  const tenon_tensor* tensor;
} tenon_attribute;

/* One use of an operator. */
typedef struct tenon_call {
  void* context; /* The operator's. */
  int32_t input_count;
  const tenon_tensor* inputs; /* Without data, for a shape rule. */
  int32_t attribute_count;
  const tenon_attribute* attributes;
  int32_t result_count;        /* For a shape rule, how many the model asks for. */
  const tenon_tensor* results; /* Null for a shape rule and for `measure`. */
} tenon_call;

/* Fills `outputs[i]`, which starts as zeros, with the elements of `call->results[i]`. */
typedef tenon_status (*tenon_compute)(const tenon_call* call, void* const* outputs, tenon_error* error);

typedef struct tenon_operator {
  const char* domain; /* Of ONNX nodes, or null for the default one. An `extern fn` goes by the name alone. */
  const char* name;
  void* context;
  /* Refuses inputs that the operator cannot take, and sets the type, rank and sizes of each of its results. `results`
     has room for TENON_MAX_RESULTS, and starts as zeros. */
  tenon_status (*shape_rule)(const tenon_call* call, tenon_sizes* sizes, tenon_tensor* results, tenon_error* error);
  tenon_compute compute;
  /* Optional. Its inputs are the operator's inputs, then its results, then a gradient for each of those. Its results
     are a gradient for each of the operator's inputs. */
  tenon_compute gradient;
  /* Needed only if the shape rule gives TENON_MEASURED: sets each such size, in order, from the inputs' values. */
  tenon_status (*measure)(const tenon_call* call, int64_t* sizes, tenon_error* error);
} tenon_operator;

/* A node of Tenon's graph, as `--dump-after claim` shows it. */
typedef struct tenon_node {
  const char* operation; /* Such as "input", "constant", "fill", "add", "exp", "reshape", "contract" or "softmax". */
  tenon_tensor value;    /* With data for a constant in a region, and for an input in a run. */
  int32_t operand_count;
  const int32_t* operands; /* The numbers of earlier nodes. */
  const char* function;    /* That of a reduce, scan, scatter or sort, such as "add"; else "". */
  int32_t integer_count;
  const int64_t* integers;
  int32_t size_count;
  const int64_t* sizes;
  double scalar;      /* What a fill or a pad holds, or a norm's epsilon. */
  int32_t is_strict;  /* Its rounding must not change. */
  const char* source; /* Its place in the model, or "". */
  int32_t hint_count;
  const char* const* hints; /* The text of each @hint that applies to it. */
} tenon_node;

typedef struct tenon_graph {
  int32_t node_count;
  const tenon_node* nodes;
  int32_t output_count;
  const int32_t* outputs; /* The numbers of nodes. */
} tenon_graph;

/* A back end takes over connected regions of the nodes that it claims. */
typedef struct tenon_backend {
  const char* name;
  void* context;
  /* Whether it takes node `number` of the model's graph. */
  int32_t (*claims)(void* context, const tenon_graph* graph, int32_t number);
  /* Optional. Prepares a region, whose sizes may be handles, and may set `*program`. */
  tenon_status (*compile)(void* context, const tenon_graph* region, void** program, tenon_error* error);
  /* Fills `outputs[i]` with the value of node `region->outputs[i]`. Every size is now a number. */
  tenon_status (*run)(void* context, void* program, const tenon_graph* region, void* const* outputs,
                      tenon_error* error);
  /* Optional. Frees what `compile` made. */
  void (*release)(void* context, void* program);
} tenon_backend;

typedef struct tenon_plugin {
  int32_t version; /* TENON_PLUGIN_VERSION. It comes first in every version. */
  int32_t operator_count;
  const tenon_operator* operators;
  int32_t backend_count;
  const tenon_backend* backends;
} tenon_plugin;

/* The one function that a plugin defines. What it returns lasts as long as the library is loaded. */
__attribute__((visibility("default"))) const tenon_plugin* tenon_plugin_main(void);

/* The attribute with that name, or null. */
static inline const tenon_attribute* tenon_find_attribute(const tenon_call* call, const char* name) {
  for (int32_t at = 0; at < call->attribute_count; ++at) {
    if (strcmp(call->attributes[at].name, name) == 0) return &call->attributes[at];
  }
  return NULL;
}

/* The number of elements in a tensor whose sizes are all numbers. */
static inline int64_t tenon_element_count(const tenon_tensor* tensor) {
  int64_t count = 1;
  for (int32_t axis = 0; axis < tensor->rank; ++axis) count *= tensor->shape[axis];
  return count;
}

/* Puts `message` in `error`, and gives a status to return. */
static inline tenon_status tenon_refuse(tenon_error* error, const char* message) {
  snprintf(error->message, sizeof error->message, "%s", message);
  return TENON_BAD_INPUT;
}

/* NOLINTEND(modernize-use-using, modernize-use-nullptr) */

#ifdef __cplusplus
}
#endif

#endif
