#include "backend/cpu/generators.h"

#include "ops/strips.h"
#include "support/error.h"

namespace tenon::cpu {

kernel::Kernel generate(const Unit& unit, const Target& target) {
  const Node& anchor = unit.graph[unit.anchor];
  if (product(anchor.shape()) == 0) return {};
  if (anchor.op == Op::scan || anchor.op == Op::scatter) return generate_serial(unit, target);
  if (anchor.op == Op::sort) return generate_sort(unit, target);
  switch (unit.generator) {
    case Generator::loops: return generate_loops(unit, target);
    case Generator::contraction: return generate_contraction(unit, target);
    case Generator::quantized:
      return format_of(anchor).is_exact ? generate_exact(unit, target) : generate_quantized(unit, target);
    case Generator::attention: return generate_attention(unit, target);
    case Generator::winograd: return generate_winograd(unit, target);
    default: unreachable("the interpreter needs no kernel");
  }
}

}  // namespace tenon::cpu
