// Evaluates sizes by walking their atoms with plain integers, without the simplifier that is under test.
#pragma once

#include <algorithm>
#include <ostream>

#include "ir/size.h"

namespace tenon::test {

inline int64_t floor_quotient(int64_t dividend, int64_t divisor) {
  const int64_t quotient = dividend / divisor;
  return quotient * divisor != dividend && (dividend < 0) != (divisor < 0) ? quotient - 1 : quotient;
}

/// The value of `size`, where `values` names both symbols and index variables.
inline int64_t value_of(const Size& size, const SymbolValues& values) {
  int64_t total = size.offset();
  for (const Term& term : size.terms()) {
    int64_t product = term.coefficient;
    for (const AtomRef& atom : term.factors) {
      if (atom->kind <= Atom::Kind::index) {
        product *= values.at(atom->name);
        continue;
      }
      int64_t value = value_of(atom->operands[0], values);
      for (const Size& operand : std::span(atom->operands).subspan(1)) {
        const int64_t next = value_of(operand, values);
        switch (atom->kind) {
          case Atom::Kind::quotient: value = floor_quotient(value, next == 0 ? 1 : next); break;
          case Atom::Kind::min: value = std::min(value, next); break;
          case Atom::Kind::max: value = std::max(value, next); break;
          default: value = value == 1 ? next : value;
        }
      }
      product *= value;
    }
    total += product;
  }
  return total;
}

}  // namespace tenon::test

namespace tenon {

/// Lets GoogleTest show a size.
inline void PrintTo(const Size& size, std::ostream* out) {  // NOLINT(readability-identifier-naming)
  *out << to_string(size);
}

}  // namespace tenon
