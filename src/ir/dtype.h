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
  complex128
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

/// One element: the bytes that a tensor would store, in the low end of `bits`.
struct Scalar {
  DType dtype = DType::f32;
  uint64_t bits = 0;

  /// `value` rounded to nearest in a float type, or cut towards zero and saturated in an integer type.
  static Scalar of(DType dtype, double value);
  /// `value` wrapped into an integer type, or rounded into a float type.
  static Scalar of_integer(DType dtype, int64_t value);
  /// The least and the greatest value of the type, which for floats are the infinities.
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
