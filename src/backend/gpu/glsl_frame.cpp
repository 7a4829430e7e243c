// What a kernel's statements use, in GLSL for Vulkan. A definition is left out unless it is used, since some need
// features that a device may lack.
#include <fmt/core.h>

#include "backend/gpu/emit.h"

namespace tenon::gpu {
namespace {

constexpr std::string_view kHead = R"glsl(#version 460
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
#extension GL_EXT_shader_8bit_storage : enable
#extension GL_EXT_shader_16bit_storage : enable
#extension GL_KHR_shader_subgroup_shuffle : enable
)glsl";

constexpr std::string_view kDefinitions = R"glsl(
#define memory(name, type, bytes) \
  layout(buffer_reference, std430, buffer_reference_align = bytes) coherence buffer name { type x; }
memory(Bytes4, uint, 4);
memory(Bytes8, uvec2, 8);
memory(Bytes16, uvec4, 16);
memory(Word, uint64_t, 8);
layout(push_constant) uniform Launch { uint64_t block; };

#define as_f32 uintBitsToFloat
#define as_u32 floatBitsToUint
#define as_f64 uint64BitsToDouble
#define as_u64 doubleBitsToUint64
#define is_nan isnan
#define product(a, b) (a * b)
#define rint roundEven
#define rough_exp2 exp2
#define rough_inverse(x) (1.0 / x)

#define load_global1(address) uint(Bytes1(address).x)
#define load_global2(address) uint(Bytes2(address).x)
#define load_global4(address) Bytes4(address).x
#define load_global8(address) Bytes8(address).x
#define load_global16(address) Bytes16(address).x
#define store_global1(address, a) Bytes1(address).x = uint8_t(a)
#define store_global2(address, a) Bytes2(address).x = uint16_t(a)
#define store_global4(address, a) Bytes4(address).x = a
#define store_global8(address, a, b) Bytes8(address).x = uvec2(a, b)
#define store_global16(address, a, b, c, d) Bytes16(address).x = uvec4(a, b, c, d)
#define load_shared4(address) pool[uint(address) >> 2]
#define load_shared8(address) uvec2(load_shared4(address), load_shared4(address + 4ul))
#define load_shared16(address) uvec4(load_shared8(address), load_shared8(address + 8ul))
#define store_shared4(address, a) load_shared4(address) = a
#define store_shared8(address, a, b) store_shared4(address, a), store_shared4(address + 4ul, b)
#define store_shared16(address, a, b, c, d) store_shared8(address, a, b), store_shared8(address + 8ul, c, d)

#define launch_word(position) Word(block + 8ul * position).x
#define enter_task(count) if (task >= count) return
#define exchange subgroupShuffleXor
)glsl";

constexpr std::string_view kReport = R"glsl(
void report(uint fault, uint64_t first, uint64_t second) {
  const uint64_t record = launch_word(0);
  if (atomicCompSwap(Bytes4(record).x, 0u, fault) != 0u) return;
  Bytes4(record + 4ul).x = uint(launch_word(1));
  Word(record + 8ul).x = first;
  Word(record + 16ul).x = second;
}
)glsl";
static_assert(kFaultAddress == 0 && kLaunchNumber == 1 && offsetof(FaultRecord, values) == 8);

// Mesa 22's driver for the CPU rounds doubles wrongly on AVX2. Adding 2^52 leaves no fraction, and rounds ties to even.
constexpr std::string_view kRoundingOfDoubles = R"glsl(
double with_sign_of(double x, double size) { return as_f64(as_u64(size) | (as_u64(x) & 0x8000000000000000ul)); }
double rint_f64(double x) {
  const double large = 4503599627370496.0lf;
  if (!(abs(x) < large)) return x;
  precise double moved = abs(x) + large;
  precise double whole = moved - large;
  return with_sign_of(x, whole);
}
double trunc_f64(double x) {
  const double nearest = rint_f64(x);
  return abs(nearest) > abs(x) ? with_sign_of(x, abs(nearest) - 1.0lf) : nearest;
}
)glsl";

// GLSL's own conversions of halves may round in any way, and drop subnormals.
constexpr std::string_view kToBf16 = R"glsl(
uint to_bf16(float x) { return isnan(x) ? 0x7fc0u : (as_u32(x) + 0x7fffu + (as_u32(x) >> 16 & 1u)) >> 16; }
)glsl";

constexpr std::string_view kToF16 = R"glsl(
uint to_f16(float x) {
  const uint size = as_u32(x) & 0x7fffffffu;
  const uint normal = min((size - 0x38000000u + 0xfffu + (size >> 13 & 1u)) >> 13, 0x7c00u);
  // The last place of 0.5 is that of a subnormal f16, so adding it rounds.
  precise float sum = as_f32(size) + 0.5;
  return (size > 0x7f800000u ? 0x7e00u : size < 0x38800000u ? as_u32(sum) & 0xffffu : normal) | as_u32(x) >> 16 & 0x8000u;
}
)glsl";

constexpr std::string_view kFromF16 = R"glsl(
float from_f16(uint bits) {
  const uint size = bits & 0x7fffu;
  const uint finite = size < 0x400u ? as_u32(float(size) * as_f32(0x33800000u)) : (size << 13) + 0x38000000u;
  return as_f32((size < 0x7c00u ? finite : size << 13 | 0x7f800000u) | (bits & 0x8000u) << 16);
}
)glsl";

/// Long division of the significands, for a float with these types and this many bits of fraction.
constexpr std::string_view kRemainder = R"glsl(
{real} fmod({real} a, {real} b) {{
  const {word} one = 1u, sign = one << {width} - 1, unit = one << {fraction};
  {word} x = as_u{width}(a) & ~sign, y = as_u{width}(b) & ~sign;
  if (y == 0u || isnan(a) || isnan(b) || isinf(a)) return as_f{width}(~sign);
  if (x < y) return a;
  int high = max(int(x >> {fraction}), 1), low = max(int(y >> {fraction}), 1);
  x -= {word}(high - 1) << {fraction};
  y -= {word}(low - 1) << {fraction};
  for (x %= y; high > low; high -= min(high - low, 8)) x = (x << min(high - low, 8)) % y;
  for (; x != 0u && x < unit && low > 1; --low) x <<= 1;
  return as_f{width}((x == 0u ? x : x + ({word}(low - 1) << {fraction})) | as_u{width}(a) & sign);
}}
)glsl";

/// Vulkan lets a device estimate these in f32, so they are taken in f64, which rounds them correctly.
constexpr std::string_view kExactRounding = R"glsl(
float quotient(float a, float b) { precise double x = double(a) / double(b); return float(x); }
float root(float a) { precise double x = sqrt(double(a)); return float(x); }
double quotient(double a, double b) { precise double x = a / b; return x; }
double root(double a) { return sqrt(a); }
)glsl";

/// The formulas of the math functions rest on an exact product. That of two f32 fits an f64, and Dekker's halves give
/// that of two f64.
constexpr std::string_view kEmulatedFma = R"glsl(
float fused(float a, float b, float c) { precise double x = double(a) * double(b) + double(c); return float(x); }
double upper_half(double x) { return as_f64(as_u64(x) + 0x4000000ul & ~0x7fffffful); }
double fused(double a, double b, double c) {
  precise double p = a * b, a1 = upper_half(a), a0 = a - a1, b1 = upper_half(b), b0 = b - b1;
  precise double sum = p + c, part = sum - p;
  precise double rest = (a1 * b1 - p + a1 * b0 + a0 * b1 + a0 * b0) + ((p - (sum - part)) + (c - part));
  precise double result = sum + rest;
  return rest == 0.0 || isnan(rest) || isinf(rest) ? sum : result;
}
)glsl";

constexpr std::string_view kEntry = R"glsl(
layout(local_size_x = {}) in;

void main() {{
  const uint64_t task = uint64_t(gl_WorkGroupID.y) * gl_NumWorkGroups.x + gl_WorkGroupID.x;
  const uint64_t thread = gl_LocalInvocationID.x;
{}}}
)glsl";

std::string remainder_of(DType element) {
  const bool is_single = element == DType::f32;
  return fmt::format(kRemainder, fmt::arg("real", variable_type(element)),
                     fmt::arg("word", is_single ? "uint" : "uint64_t"), fmt::arg("width", 8 * size_of(element)),
                     fmt::arg("fraction", is_single ? 23 : 52));
}

}  // namespace

std::string glsl_frame(const std::string& statements, const kernel::Kernel& kernel, const Signature& signature,
                       const Device& device) {
  const auto uses = [&](std::string_view name) { return statements.find(name) != std::string::npos; };
  std::string text(kHead);
  // Threads pass values through global memory only in scratch.
  text += kernel.needs.scratch_bytes == 0
              ? "#define coherence\n#define synchronize barrier\n"
              : "#define coherence coherent\n#define synchronize() memoryBarrierBuffer(), barrier()\n";
  text += kDefinitions;
  if (uses("_global1(")) text += "memory(Bytes1, uint8_t, 1);\n";
  if (uses("_global2(")) text += "memory(Bytes2, uint16_t, 2);\n";
  if (kernel.shared_bytes > 0) text += fmt::format("shared uint pool[{}];\n", kernel.shared_bytes / 4);
  text += signature.rounds_exactly ? kExactRounding : "#define quotient(a, b) (a / b)\n#define root sqrt\n";
  text += uses("fused(") && !device.fuses_fma && device.has_f64 ? kEmulatedFma : "#define fused fma\n";
  if (uses("report(")) text += kReport;
  if (uses("rint_f64(") || uses("trunc_f64(")) text += kRoundingOfDoubles;
  if (uses("to_bf16(")) text += kToBf16;
  if (uses("to_f16(")) text += kToF16;
  if (uses("from_f16(")) text += kFromF16;
  if (uses("fmod(")) text += remainder_of(DType::f32) + (uses("double ") ? remainder_of(DType::f64) : "");
  return text + fmt::format(kEntry, kernel.threads, statements);
}

}  // namespace tenon::gpu
