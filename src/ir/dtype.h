// Element types, and single values of them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tenon {

/// The type of a tensor's elements. A `boolean` is stored as one byte, 0 or 1.
enum class DType : uint8_t {
  boolean,
  i8,
  i16,
  i32,
  i64,
  u8,
  u16,
  u32,
  u64,
  f16,
  bf16,
  f32,
  f64,
  complex64,
  complex128,
  // The small types, each held in the low bits of one byte. Kernels only move them; ops/small_types.h converts them.
  fp8,  ///< E4M3FN.
  fp8_e4m3fnuz,
  fp8_e5m2,
  fp8_e5m2fnuz,
  fp8_e8m0,  ///< A power of two.
  fp4,       ///< E2M1.
  int4,
  uint4,
  int2,
  uint2,
};

/// The type's name in Tenon's language, such as "f32" or "bool".
std::string_view name_of(DType dtype);
/// The type with that name, if there is one.
std::optional<DType> dtype_named(std::string_view name);
/// Bytes in one element.
int size_of(DType dtype);

/// Whether the type is f16, bf16, f32 or f64.
bool is_float(DType dtype);
/// Whether the type is f16 or bf16, which are stored and moved but computed with as f32.
bool is_half(DType dtype);
/// Whether the type is a signed or unsigned integer; bool is neither.
bool is_integer(DType dtype);
/// Whether the type is a signed integer.
bool is_signed(DType dtype);
/// Whether the type is a real part followed by an imaginary one. No `Scalar` has such a type.
bool is_complex(DType dtype);
/// The type of the parts of a complex type; any other type itself.
DType part_type(DType dtype);

/// Whether the type is one of the small ones, which none of the questions above counts as a float or an integer.
bool is_small(DType dtype);

/// How the bits of a small type stand for numbers.
struct Encoding {
  /// Which codes of a float are not finite.
  enum class Specials : uint8_t {
    none,
    ieee,           ///< The greatest exponent has the infinities and the NaNs.
    all_ones,       ///< A magnitude with every bit set is NaN.
    negative_zero,  ///< The code of -0 is the only NaN.
  };

  int bits = 8;
  bool has_sign = true;
  int exponent_bits = 0;  ///< 0 for an integer.
  int bias = 0;
  Specials specials = Specials::none;

  bool is_float() const { return exponent_bits > 0; }
  int magnitude_bits() const { return has_sign ? bits - 1 : bits; }
  int mantissa_bits() const { return magnitude_bits() - exponent_bits; }
  /// The code of the greatest finite value.
  int greatest() const;
};

/// The encoding of a small type.
const Encoding& encoding_of(DType dtype);
/// The bits of an element that carry its value: fewer than its bytes hold for some small types.
int bits_of(DType dtype);

/// One element: the bytes that a tensor would store, in the low end of `bits`.
struct Scalar {
  DType dtype = DType::f32;
  uint64_t bits = 0;

  /// `value` rounded to nearest in a float type, or cut towards zero and saturated in an integer type. A small float
  /// saturates too.
  static Scalar of(DType dtype, double value);
  /// `value` wrapped into an integer type, or rounded into a float type.
  static Scalar of_integer(DType dtype, int64_t value);
  /// The least and the greatest value of the type, which for floats of 16 bits or more are the infinities.
  static Scalar lowest(DType dtype);
  static Scalar highest(DType dtype);

  /// The value, rounded to a double.
  double to_double() const;
  /// The value of an integer or a bool.
  int64_t to_integer() const;

  bool operator==(const Scalar&) const = default;
};

/// The shortest text that gives the value back.
std::string to_string(Scalar scalar);

}  // namespace tenon
