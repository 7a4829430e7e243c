// A kernel as CUDA C++ or as GLSL. Each lane becomes a variable, and each dialect's frame defines the same few names,
// so the statements between are one text for both.
#pragma once

#include <span>
#include <string>

#include "backend/gpu/generators.h"
#include "kernel/kernel.h"

namespace tenon::gpu {

/// What the text must know of the unit.
struct Signature {
  size_t buffers = 0;
  size_t parameters = 0;
  bool rounds_exactly = false;  ///< Quotients and roots of f32 must be rounded to nearest.
};

/// The whole text of a kernel.
std::string emit(const kernel::Kernel& kernel, const Signature& signature, const Device& device);

/// The entry point around `statements`, after the definitions that they use.
std::string cuda_frame(const std::string& statements, const kernel::Kernel& kernel, const Signature& signature);
std::string glsl_frame(const std::string& statements, const kernel::Kernel& kernel, const Signature& signature,
                       const Device& device);

/// The type of a variable. Integers are unsigned so that they wrap, and fill 32 bits; halves are their bits.
std::string_view variable_type(DType element);
std::string literal(Scalar value);
/// A basic function of operands of the type `from`, which gives the type `to`.
std::string expression(Function function, std::span<const std::string> operands, DType from, DType to);
/// An element as the unsigned integer that memory holds, in the low bits of 32 or in 64; and the reverse, which ignores
/// the other bits.
std::string to_bits(const std::string& x, DType element);
std::string from_bits(const std::string& bits, DType element);

}  // namespace tenon::gpu
