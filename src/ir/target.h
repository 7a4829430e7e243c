// What the generators need to know about a processor.
#pragma once

#include <cstdint>
#include <string>

namespace tenon {

/// The instructions that multiply unsigned bytes by signed ones.
enum class ByteDot : uint8_t {
  none,
  pairs,         ///< They add two products in 16 bits.
  quads,         ///< They add four to 32 bits.
  signed_quads,  ///< Likewise, but both bytes are signed.
};

/// A kind of CPU. Nothing in it may change a result's bits.
struct Target {
  std::string name;       ///< As `--target` spells it.
  std::string triple;     ///< LLVM's name for the architecture and system, which is also Debian's.
  std::string processor;  ///< LLVM's name for the instruction set.
  /// A vector as the generators see it. Where registers are narrower, it is a pair of them.
  int vector_bytes = 32;
  int vector_registers = 16;
  std::string features;  ///< What LLVM is to add to `processor`.
  std::string abi;       ///< LLVM's name for the calling convention, where there are several.
  bool has_masked_memory = true;
  bool has_half_conversions = true;
  bool has_vector_truncation = true;  ///< Whether to use instructions that round towards zero.
  ByteDot byte_dot = ByteDot::none;
  bool has_bf16_dot = false;  ///< The one exception: it changes the bits of products in bf16.

  /// The f32 elements in one vector, which is the number of lanes that every vector loop uses.
  int lanes() const { return vector_bytes / 4; }
};

}  // namespace tenon
