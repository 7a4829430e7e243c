// The element types, and failing with a message: what both a library and the program around one need.
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>

#include "driver/library/c/interface.h"

/// An element type. Its `kind` is NumPy's letter for it.
typedef struct Element {
  const char* name;
  char kind;
  int bytes;
} Element;

/// By `tenon_type`.
static const Element kElements[] = {
    {"absent", 0, 0},        {"bool", 'b', 1}, {"i8", 'i', 1},           {"i16", 'i', 2},      {"i32", 'i', 4},
    {"i64", 'i', 8},         {"u8", 'u', 1},   {"u16", 'u', 2},          {"u32", 'u', 4},      {"u64", 'u', 8},
    {"f16", 'f', 2},         {"bf16", 'f', 2}, {"f32", 'f', 4},          {"f64", 'f', 8},      {"complex64", 'c', 8},
    {"complex128", 'c', 16}, {"fp8", 'V', 1},  {"fp8_e4m3fnuz", 'V', 1}, {"fp8_e5m2", 'V', 1}, {"fp8_e5m2fnuz", 'V', 1},
    {"fp8_e8m0", 'V', 1},    {"fp4", 'V', 1},  {"int4", 'V', 1},         {"uint4", 'V', 1},    {"int2", 'V', 1},
    {"uint2", 'V', 1},
};

static inline bool is_element_type(tenon_type type) { return type >= TENON_BOOL && type <= TENON_UINT2; }

/// The bytes in an element, or in each part of a complex one.
static inline int part_bytes(tenon_type type) { return kElements[type].bytes / (kElements[type].kind == 'c' ? 2 : 1); }

/// The bytes that a tensor needs, or -1 if a size is negative or the product overflows.
static inline int64_t tensor_bytes(const tenon_tensor* tensor) {
  int64_t bytes = kElements[tensor->type].bytes;
  bool is_empty = false;
  for (int32_t axis = 0; axis < tensor->rank; ++axis) {
    const int64_t size = tensor->shape[axis];
    is_empty |= size == 0;
    if (size < 0 || __builtin_mul_overflow(bytes, size == 0 ? 1 : size, &bytes)) return -1;
  }
  return is_empty ? 0 : bytes;
}

/// Writes the message, if the caller wants it, and gives `status` back.
__attribute__((format(printf, 3, 4))) static inline tenon_status failure(tenon_error* error, tenon_status status,
                                                                         const char* format, ...) {
  if (error == NULL) return status;
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(error->message, sizeof error->message, format, arguments);
  va_end(arguments);
  return status;
}
