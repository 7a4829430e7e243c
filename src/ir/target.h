// What the generators need to know about a processor.
#pragma once

#include <string>

namespace tenon {

/// A kind of CPU. Nothing in it may change a result's bits.
struct Target {
  std::string name;       ///< As `--target` spells it.
  std::string triple;     ///< LLVM's name for the architecture and system.
  std::string processor;  ///< LLVM's name for the instruction set.
  int vector_bytes = 32;
  int vector_registers = 16;

  /// The f32 elements in one vector, which is the number of lanes that every vector loop uses.
  int lanes() const { return vector_bytes / 4; }
};

}  // namespace tenon
