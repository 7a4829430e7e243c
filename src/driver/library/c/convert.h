// Converting arrays between element types in a built program, by the rules of `tenon run`.
#pragma once

#include <math.h>

#include "driver/library/c/npy.h"

/// The bits of a real element, or of one part of a complex one, with a signed integer's sign extended.
static uint64_t part_bits(const tenon_tensor* tensor, int64_t part) {
  const int bytes = part_bytes(tensor->type);
  uint64_t bits = 0;
  memcpy(&bits, (const char*)tensor->data + part * bytes, bytes);
  const int spare = 64 - 8 * bytes;
  return kElements[tensor->type].kind == 'i' ? (uint64_t)((int64_t)(bits << spare) >> spare) : bits;
}

typedef union Single {
  float value;
  uint32_t bits;
} Single;

typedef union Double {
  double value;
  uint64_t bits;
} Double;

static double half_value(uint64_t bits) {
  const int exponent = bits >> 10 & 31;
  const int fraction = bits & 1023;
  const double finite = exponent == 0 ? ldexp(fraction, -24) : ldexp(1024 + fraction, exponent - 25);
  return copysign(exponent < 31 ? finite : fraction == 0 ? INFINITY : NAN, bits >> 15 ? -1 : 1);
}

static uint64_t half_bits(float value) {
  const uint64_t sign = signbit(value) ? 0x8000 : 0;
  if (isnan(value)) return sign | 0x7e00;
  if (fabsf(value) >= 65520) return sign | 0x7c00;
  const int exponent = fabsf(value) < 0x1p-14F ? -14 : ilogbf(value);
  return sign | (((exponent + 14) << 10) + lrintf(ldexpf(fabsf(value), 10 - exponent)));
}

/// The same as a number.
static double part_value(const tenon_tensor* tensor, int64_t part) {
  const uint64_t bits = part_bits(tensor, part);
  switch (tensor->type) {
    case TENON_F16: return half_value(bits);
    case TENON_BF16: return (Single){.bits = bits << 16}.value;
    case TENON_F32:
    case TENON_COMPLEX64: return (Single){.bits = bits}.value;
    case TENON_F64:
    case TENON_COMPLEX128: return (Double){.bits = bits}.value;
    default: return kElements[tensor->type].kind == 'i' ? (double)(int64_t)bits : (double)bits;
  }
}

static uint64_t float_bits(tenon_type type, double value) {
  if (part_bytes(type) == 8) return (Double){.value = value}.bits;
  const Single single = {.value = value};
  if (type == TENON_F16) return half_bits(single.value);
  if (type == TENON_BF16) return isnan(value) ? 0x7fc0 : (single.bits + 0x7fff + (single.bits >> 16 & 1)) >> 16;
  return single.bits;
}

static bool integer_fits(const tenon_tensor* tensor, int64_t position, tenon_type type) {
  const uint64_t bits = part_bits(tensor, position);
  const Element element = kElements[type];
  const uint64_t most = element.kind == 'b' ? 1 : UINT64_MAX >> (64 - 8 * element.bytes + (element.kind == 'i'));
  const bool is_negative = kElements[tensor->type].kind == 'i' && (int64_t)bits < 0;
  return is_negative ? element.kind == 'i' && ~bits <= most : bits <= most;
}

/// Gives `tensor` new data of `type`, from `malloc`. Any number becomes complex, any real number a float, and integers
/// and bools become one another when every value fits.
static bool convert_tensor(tenon_tensor* tensor, tenon_type type, tenon_error* error) {
  const Element from = kElements[tensor->type];
  const Element to = kElements[type];
  const bool to_integer = to.kind != 'f' && to.kind != 'c';
  if ((from.kind == 'c' && to.kind != 'c') || (from.kind == 'f' && to_integer))
    return REFUSE("the array is %s, but must be %s", from.name, to.name);
  const int64_t count = tensor_bytes(tensor) / from.bytes;
  for (int64_t position = 0; to_integer && position < count; ++position) {
    if (!integer_fits(tensor, position, type))
      return REFUSE("element %lld of the %s array does not fit %s", (long long)position, from.name, to.name);
  }
  char* data = calloc(count + 1, to.bytes);
  if (data == NULL) return REFUSE("out of memory");
  const int parts = from.kind == 'c' ? 2 : 1;
  for (int64_t part = 0; part < count * parts; ++part) {
    const uint64_t bits = to_integer ? part_bits(tensor, part) : float_bits(type, part_value(tensor, part));
    memcpy(data + part * to.bytes / parts, &bits, part_bytes(type));
  }
  tensor->data = data;
  tensor->type = type;
  return true;
}
