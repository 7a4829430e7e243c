// NumPy's npy files, for a built program. Each function gives false, with a message, for what it cannot do.
#pragma once

#include <stdlib.h>
#include <string.h>

#include "driver/library/c/elements.h"

static const char kNpyMagic[] = "\x93NUMPY";
enum { kNpyMagicBytes = 6, kNpyAlignment = 64, kLongestNpyHeader = 1 << 20 };

/// Fails with a message.
#define REFUSE(...) (failure(error, TENON_BAD_INPUT, __VA_ARGS__), false)

/// How an array's data is stored.
typedef struct NpyOrder {
  bool big_endian;
  bool fortran;
} NpyOrder;

static bool npy_accept(const char** text, const char* token) {
  *text += strspn(*text, " \t\r\n");
  if (strncmp(*text, token, strlen(token)) != 0) return false;
  *text += strlen(token);
  return true;
}

/// Reads a quoted string of up to 31 characters.
static bool npy_string(const char** text, char result[32]) {
  const char* quote = npy_accept(text, "'") ? "'" : npy_accept(text, "\"") ? "\"" : NULL;
  const size_t length = quote == NULL ? 0 : strcspn(*text, quote);
  if (quote == NULL || length > 31) return false;
  memcpy(result, *text, length);
  result[length] = '\0';
  *text += length;
  return npy_accept(text, quote);
}

static bool npy_shape(const char** text, tenon_tensor* tensor) {
  if (!npy_accept(text, "(")) return false;
  for (tensor->rank = 0; !npy_accept(text, ")"); npy_accept(text, ",")) {
    char* end = NULL;
    if (tensor->rank == TENON_MAX_RANK) return false;
    tensor->shape[tensor->rank++] = strtoll(*text, &end, 10);
    if (end == *text) return false;
    *text = end;
    npy_accept(text, "L");  // Python 2 marked its long integers.
  }
  return true;
}

static bool npy_type(const char* descriptor, tenon_type* type, tenon_error* error) {
  const char* code = descriptor + strspn(descriptor, "<>|=");
  for (*type = TENON_BOOL; *type <= TENON_COMPLEX128; ++*type) {
    char known[16];
    snprintf(known, sizeof known, "%c%d", kElements[*type].kind, kElements[*type].bytes);
    if (strcmp(code, known) == 0) return true;
  }
  if (code[0] == 'O') return REFUSE("the array holds Python objects, which are never loaded; save plain numbers");
  return REFUSE("the element type '%s' is not supported; bools, integers, floats and complex numbers are", descriptor);
}

/// Reads the header, which is a Python dictionary with three keys in any order.
static bool npy_dictionary(const char* text, tenon_tensor* tensor, NpyOrder* order, tenon_error* error) {
  char descriptor[32] = "";
  unsigned seen = 0;
  bool sound = npy_accept(&text, "{");
  while (sound && !npy_accept(&text, "}")) {
    char key[32];
    sound = npy_string(&text, key) && npy_accept(&text, ":");
    if (sound && strcmp(key, "descr") == 0) {
      if (npy_accept(&text, "[")) return REFUSE("the array has named fields; save each field as an array of its own");
      sound = npy_string(&text, descriptor);
      seen |= 1;
    } else if (sound && strcmp(key, "fortran_order") == 0) {
      order->fortran = npy_accept(&text, "True");
      sound = order->fortran || npy_accept(&text, "False");
      seen |= 2;
    } else {
      sound = sound && strcmp(key, "shape") == 0 && npy_shape(&text, tensor);
      seen |= 4;
    }
    npy_accept(&text, ",");
  }
  if (!sound || seen != 7) return REFUSE("the npy header is corrupt");
  order->big_endian = descriptor[0] == '>';
  return npy_type(descriptor, &tensor->type, error);
}

static bool npy_read_header(FILE* file, tenon_tensor* tensor, NpyOrder* order, tenon_error* error) {
  unsigned char start[kNpyMagicBytes + 2];
  if (fread(start, sizeof start, 1, file) != 1 || memcmp(start, kNpyMagic, kNpyMagicBytes) != 0)
    return REFUSE("it is not an npy file; this program reads no other format");
  const int major = start[kNpyMagicBytes];
  const int minor = start[kNpyMagicBytes + 1];
  if (major < 1 || major > 3 || minor != 0)
    return REFUSE("expected npy version 1.0, 2.0 or 3.0, but got %d.%d", major, minor);
  uint32_t length = 0;
  const bool has_length = fread(&length, major == 1 ? 2 : 4, 1, file) == 1 && length <= kLongestNpyHeader;
  char* text = has_length ? calloc(length + 1, 1) : NULL;
  const bool read = text != NULL && fread(text, 1, length, file) == length
                        ? npy_dictionary(text, tensor, order, error)
                        : REFUSE("the file is truncated: it ends inside the npy header");
  free(text);
  return read;
}

/// Copies data that is stored in `order` to the dense little-endian `target`.
static void npy_rearrange(const tenon_tensor* tensor, NpyOrder order, const char* stored, char* target) {
  const int bytes = kElements[tensor->type].bytes;
  const int swap = order.big_endian ? part_bytes(tensor->type) - 1 : 0;
  for (int64_t position = 0, count = tensor_bytes(tensor) / bytes; position < count; ++position) {
    int64_t source = order.fortran ? 0 : position;
    int64_t rest = position;
    for (int32_t axis = tensor->rank - 1; order.fortran && axis >= 0; rest /= tensor->shape[axis--])
      source = source * tensor->shape[axis] + rest % tensor->shape[axis];
    for (int byte = 0; byte < bytes; ++byte) target[position * bytes + byte] = stored[source * bytes + (byte ^ swap)];
  }
}

/// Reads an array into memory from `malloc`.
static bool npy_read(FILE* file, tenon_tensor* tensor, tenon_error* error) {
  NpyOrder order = {0};
  if (!npy_read_header(file, tensor, &order, error)) return false;
  const int64_t bytes = tensor_bytes(tensor);
  if (bytes < 0) return REFUSE("the npy header is corrupt: no array has that shape");
  char* stored = malloc(bytes + 1);
  tensor->data = stored;
  if (stored == NULL) return REFUSE("out of memory: the array needs %lld bytes", (long long)bytes);
  const int64_t present = fread(stored, 1, bytes + 1, file);
  if (present < bytes)
    return REFUSE("the file is truncated: the array takes %lld bytes, but %lld follow the header", (long long)bytes,
                  (long long)present);
  if (present > bytes) return REFUSE("the file is corrupt, or holds several arrays: more follows the first");
  if (!order.big_endian && !order.fortran) return true;
  char* dense = malloc(bytes + 1);
  if (dense == NULL) return REFUSE("out of memory: the array needs %lld bytes", (long long)bytes);
  npy_rearrange(tensor, order, stored, dense);
  free(stored);
  tensor->data = dense;
  return true;
}

/// Writes an array, which is not bf16, and leaves a failure in the file's error flag.
static void npy_write(FILE* file, const tenon_tensor* tensor) {
  const Element element = kElements[tensor->type];
  char text[128 + 24 * TENON_MAX_RANK];
  int length = sprintf(text, "{'descr': '%c%c%d', 'fortran_order': False, 'shape': (", element.bytes == 1 ? '|' : '<',
                       element.kind, element.bytes);
  for (int32_t axis = 0; axis < tensor->rank; ++axis)
    length += sprintf(text + length, "%s%lld", axis > 0 ? ", " : "", (long long)tensor->shape[axis]);
  length += sprintf(text + length, "%s), }", tensor->rank == 1 ? "," : "");
  const int padded = length + (-(kNpyMagicBytes + 4 + length + 1) & (kNpyAlignment - 1));
  fprintf(file, "%s%c%c%c%c%-*s\n", kNpyMagic, 1, 0, (padded + 1) & 0xff, (padded + 1) >> 8, padded, text);
  fwrite(tensor->data, 1, tensor_bytes(tensor), file);
}
