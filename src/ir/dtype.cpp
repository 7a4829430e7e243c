#include "ir/dtype.h"

#include <fmt/core.h>

#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "support/error.h"

namespace tenon {
namespace {

enum class Family : uint8_t { boolean, signed_integer, unsigned_integer, floating, complex, small };
using Specials = Encoding::Specials;

struct Traits {
  std::string_view name;
  int bytes;
  Family family;
  Encoding encoding = {};
};

constexpr std::array<Traits, 25> kTraits = {{
    {"bool", 1, Family::boolean},
    {"i8", 1, Family::signed_integer},
    {"i16", 2, Family::signed_integer},
    {"i32", 4, Family::signed_integer},
    {"i64", 8, Family::signed_integer},
    {"u8", 1, Family::unsigned_integer},
    {"u16", 2, Family::unsigned_integer},
    {"u32", 4, Family::unsigned_integer},
    {"u64", 8, Family::unsigned_integer},
    {"f16", 2, Family::floating},
    {"bf16", 2, Family::floating},
    {"f32", 4, Family::floating},
    {"f64", 8, Family::floating},
    {"complex64", 8, Family::complex},
    {"complex128", 16, Family::complex},
    {"fp8", 1, Family::small, {.exponent_bits = 4, .bias = 7, .specials = Specials::all_ones}},
    {"fp8_e4m3fnuz", 1, Family::small, {.exponent_bits = 4, .bias = 8, .specials = Specials::negative_zero}},
    {"fp8_e5m2", 1, Family::small, {.exponent_bits = 5, .bias = 15, .specials = Specials::ieee}},
    {"fp8_e5m2fnuz", 1, Family::small, {.exponent_bits = 5, .bias = 16, .specials = Specials::negative_zero}},
    {"fp8_e8m0",
     1,
     Family::small,
     {.has_sign = false, .exponent_bits = 8, .bias = 127, .specials = Specials::all_ones}},
    {"fp4", 1, Family::small, {.bits = 4, .exponent_bits = 2, .bias = 1}},
    {"int4", 1, Family::small, {.bits = 4}},
    {"uint4", 1, Family::small, {.bits = 4, .has_sign = false}},
    {"int2", 1, Family::small, {.bits = 2}},
    {"uint2", 1, Family::small, {.bits = 2, .has_sign = false}},
}};

const Traits& traits(DType dtype) { return kTraits[static_cast<int>(dtype)]; }

uint64_t all_bits(DType dtype) { return ~uint64_t{0} >> (64 - bits_of(dtype)); }

bool is_small_float(DType dtype) { return is_small(dtype) && encoding_of(dtype).is_float(); }
bool has_sign_bit(DType dtype) { return is_small(dtype) ? encoding_of(dtype).has_sign : is_signed(dtype); }

void require_order(DType dtype) {
  if (is_complex(dtype)) fail("{} has no order", name_of(dtype));
}

/// Narrow floats round through f32, as generated code does.
uint64_t float_bits(DType dtype, float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if (dtype == DType::f32) return bits;
  if (dtype == DType::f16) return std::bit_cast<uint16_t>(static_cast<_Float16>(value));
  return std::isnan(value) ? 0x7fc0 : (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
}

/// The number that a code of a small float stands for.
double value_of(const Encoding& encoding, int code) {
  const int ones = (1 << encoding.magnitude_bits()) - 1;
  const int magnitude = code & ones;
  const bool is_negative = encoding.has_sign && (code & (ones + 1)) != 0;
  const int unit = 1 << encoding.mantissa_bits();
  const bool is_subnormal = encoding.mantissa_bits() > 0 && magnitude < unit;
  double value = std::ldexp(magnitude % unit + (is_subnormal ? 0 : unit),
                            (is_subnormal ? 1 : magnitude / unit) - encoding.bias - encoding.mantissa_bits());
  if (magnitude > encoding.greatest() || (encoding.specials == Specials::negative_zero && code == ones + 1)) {
    const bool is_infinite = encoding.specials == Specials::ieee && magnitude % unit == 0;
    value = is_infinite ? std::numeric_limits<double>::infinity() : std::numeric_limits<double>::quiet_NaN();
  }
  return is_negative ? -value : value;
}

/// The code of a small float that is nearest to `value`, and of two the even one.
uint64_t nearest_code(const Encoding& encoding, double value) {
  const int sign = encoding.has_sign ? 1 << encoding.magnitude_bits() : 0;
  const bool has_one_zero = encoding.specials == Specials::negative_zero;
  if (std::isnan(value)) return has_one_zero ? sign : (1 << encoding.magnitude_bits()) - 1;
  int code = 0;
  for (; code < encoding.greatest(); ++code) {
    const double middle = (value_of(encoding, code) + value_of(encoding, code + 1)) / 2;
    if (std::fabs(value) < middle || (std::fabs(value) == middle && code % 2 == 0)) break;
  }
  return std::signbit(value) && (code != 0 || !has_one_zero) ? code | sign : code;
}

}  // namespace

std::string_view name_of(DType dtype) { return traits(dtype).name; }

std::optional<DType> dtype_named(std::string_view name) {
  for (size_t index = 0; index < kTraits.size(); ++index) {
    if (kTraits[index].name == name) return static_cast<DType>(index);
  }
  return std::nullopt;
}

int size_of(DType dtype) { return traits(dtype).bytes; }
bool is_float(DType dtype) { return traits(dtype).family == Family::floating; }
bool is_half(DType dtype) { return is_float(dtype) && size_of(dtype) == 2; }
bool is_signed(DType dtype) { return traits(dtype).family == Family::signed_integer; }
bool is_integer(DType dtype) { return is_signed(dtype) || traits(dtype).family == Family::unsigned_integer; }

bool is_complex(DType dtype) { return traits(dtype).family == Family::complex; }
DType part_type(DType dtype) {
  return !is_complex(dtype) ? dtype : dtype == DType::complex64 ? DType::f32 : DType::f64;
}

bool is_small(DType dtype) { return traits(dtype).family == Family::small; }
const Encoding& encoding_of(DType dtype) { return traits(dtype).encoding; }
int bits_of(DType dtype) { return is_small(dtype) ? encoding_of(dtype).bits : 8 * size_of(dtype); }

int Encoding::greatest() const {
  const int ones = (1 << magnitude_bits()) - 1;
  if (specials == Specials::ieee) return ones - (1 << mantissa_bits());
  return specials == Specials::all_ones ? ones - 1 : ones;
}

// No scalar is complex. A real number that is wanted in a complex type has the type of its parts.
Scalar Scalar::of(DType dtype, double value) {
  dtype = part_type(dtype);
  if (dtype == DType::f64) return {dtype, std::bit_cast<uint64_t>(value)};
  if (is_float(dtype)) return {dtype, float_bits(dtype, static_cast<float>(value))};
  if (is_small_float(dtype)) return {dtype, nearest_code(encoding_of(dtype), value)};
  if (dtype == DType::boolean) return {dtype, value != 0};
  if (std::isnan(value)) return {dtype, 0};
  if (value <= lowest(dtype).to_double()) return lowest(dtype);
  if (value >= highest(dtype).to_double()) return highest(dtype);
  return has_sign_bit(dtype) ? of_integer(dtype, static_cast<int64_t>(value))
                             : Scalar{dtype, static_cast<uint64_t>(value)};
}

Scalar Scalar::of_integer(DType dtype, int64_t value) {
  dtype = part_type(dtype);
  if (dtype == DType::f64 || dtype == DType::boolean || is_small_float(dtype))
    return of(dtype, static_cast<double>(value));
  if (is_float(dtype)) return {dtype, float_bits(dtype, static_cast<float>(value))};
  return {dtype, static_cast<uint64_t>(value) & all_bits(dtype)};
}

Scalar Scalar::lowest(DType dtype) {
  require_order(dtype);
  if (dtype == DType::fp8_e8m0) return {dtype, 0};
  if (is_float(dtype) || is_small_float(dtype)) return of(dtype, -std::numeric_limits<double>::infinity());
  return {dtype, has_sign_bit(dtype) ? all_bits(dtype) / 2 + 1 : 0};
}

Scalar Scalar::highest(DType dtype) {
  require_order(dtype);
  if (is_float(dtype)) return of(dtype, std::numeric_limits<double>::infinity());
  if (is_small(dtype)) return {dtype, static_cast<uint64_t>(encoding_of(dtype).greatest())};
  if (dtype == DType::boolean) return {dtype, 1};
  return {dtype, is_signed(dtype) ? all_bits(dtype) / 2 : all_bits(dtype)};
}

double Scalar::to_double() const {
  if (is_small_float(dtype)) return value_of(encoding_of(dtype), static_cast<int>(bits));
  switch (dtype) {
    case DType::f64: return std::bit_cast<double>(bits);
    case DType::f32: return std::bit_cast<float>(static_cast<uint32_t>(bits));
    case DType::bf16: return std::bit_cast<float>(static_cast<uint32_t>(bits << 16));
    case DType::f16: return static_cast<float>(std::bit_cast<_Float16>(static_cast<uint16_t>(bits)));
    case DType::u64: return static_cast<double>(bits);
    default: return static_cast<double>(to_integer());
  }
}

int64_t Scalar::to_integer() const {
  const int spare = 64 - bits_of(dtype);
  if (!has_sign_bit(dtype)) return static_cast<int64_t>(bits & all_bits(dtype));
  return static_cast<int64_t>(bits << spare) >> spare;
}

std::string to_string(Scalar scalar) {
  if (scalar.dtype == DType::boolean) return scalar.bits != 0 ? "true" : "false";
  if (scalar.dtype == DType::f64) return fmt::format("{}", scalar.to_double());
  if (is_float(scalar.dtype) || is_small_float(scalar.dtype))
    return fmt::format("{}", static_cast<float>(scalar.to_double()));
  return scalar.dtype == DType::u64 ? std::to_string(scalar.bits) : std::to_string(scalar.to_integer());
}

}  // namespace tenon
