#include "ir/dtype.h"

#include <fmt/core.h>

#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "support/error.h"

namespace tenon {
namespace {

enum class Family : uint8_t { boolean, signed_integer, unsigned_integer, floating, complex };

struct Traits {
  std::string_view name;
  int bytes;
  Family family;
};

constexpr std::array<Traits, 15> kTraits = {{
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
}};

const Traits& traits(DType dtype) { return kTraits[static_cast<int>(dtype)]; }

uint64_t all_bits(DType dtype) { return ~uint64_t{0} >> (64 - 8 * size_of(dtype)); }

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

// No scalar is complex. A real number that is wanted in a complex type has the type of its parts.
Scalar Scalar::of(DType dtype, double value) {
  dtype = part_type(dtype);
  if (dtype == DType::f64) return {dtype, std::bit_cast<uint64_t>(value)};
  if (is_float(dtype)) return {dtype, float_bits(dtype, static_cast<float>(value))};
  if (dtype == DType::boolean) return {dtype, value != 0};
  if (std::isnan(value)) return {dtype, 0};
  if (value <= lowest(dtype).to_double()) return lowest(dtype);
  if (value >= highest(dtype).to_double()) return highest(dtype);
  return is_signed(dtype) ? of_integer(dtype, static_cast<int64_t>(value))
                          : Scalar{dtype, static_cast<uint64_t>(value)};
}

Scalar Scalar::of_integer(DType dtype, int64_t value) {
  dtype = part_type(dtype);
  if (dtype == DType::f64 || dtype == DType::boolean) return of(dtype, static_cast<double>(value));
  if (is_float(dtype)) return {dtype, float_bits(dtype, static_cast<float>(value))};
  return {dtype, static_cast<uint64_t>(value) & all_bits(dtype)};
}

Scalar Scalar::lowest(DType dtype) {
  require_order(dtype);
  if (is_float(dtype)) return of(dtype, -std::numeric_limits<double>::infinity());
  return {dtype, is_signed(dtype) ? all_bits(dtype) / 2 + 1 : 0};
}

Scalar Scalar::highest(DType dtype) {
  require_order(dtype);
  if (is_float(dtype)) return of(dtype, std::numeric_limits<double>::infinity());
  if (dtype == DType::boolean) return {dtype, 1};
  return {dtype, is_signed(dtype) ? all_bits(dtype) / 2 : all_bits(dtype)};
}

double Scalar::to_double() const {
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
  const int spare = is_signed(dtype) ? 64 - 8 * size_of(dtype) : 0;
  return static_cast<int64_t>(bits << spare) >> spare;
}

std::string to_string(Scalar scalar) {
  if (scalar.dtype == DType::boolean) return scalar.bits != 0 ? "true" : "false";
  if (scalar.dtype == DType::f64) return fmt::format("{}", scalar.to_double());
  if (is_float(scalar.dtype)) return fmt::format("{}", static_cast<float>(scalar.to_double()));
  return is_signed(scalar.dtype) ? std::to_string(scalar.to_integer()) : std::to_string(scalar.bits);
}

}  // namespace tenon
