// Turning sizes and positions into instructions.
#include <algorithm>
#include <tuple>

#include "kernel/builder.h"
#include "support/error.h"

namespace tenon::kernel {
namespace {

Scalar integer(int64_t value) { return Scalar::of_integer(DType::i64, value); }

}  // namespace

Size Builder::index(Reg reg, const Size& extent) {
  Size result = Size::index("i" + std::to_string(indices_++), extent);
  if (const Atom* atom = result.atom()) remember(atom->hash, reg);
  return result;
}

Regs Builder::term_values(const Size& size) {
  const auto by_level = [&](Reg reg) { return std::tuple(type(reg).lanes, levels_[reg.index], reg); };
  Regs terms;
  for (const Term& term : size.terms()) {
    Regs factors;
    if (term.coefficient != 1) factors.push_back(constant(integer(term.coefficient)));
    for (const AtomRef& factor : term.factors) factors.push_back(value(*factor));
    std::ranges::sort(factors, {}, by_level);
    terms.push_back(factors[0]);
    for (const Reg factor : std::span(factors).subspan(1))
      terms.back() = apply(Function::multiply, {terms.back(), factor});
  }
  std::ranges::sort(terms, {}, by_level);
  return terms;
}

Reg Builder::value(const Size& size) {
  Reg total = size.offset() != 0 || size.constant() ? constant(integer(size.offset())) : Reg{};
  for (const Reg term : term_values(size)) total = total.valid() ? apply(Function::add, {total, term}) : term;
  return total;
}

Reg Builder::advance(Reg address, const Size& offset) {
  Regs steps = term_values(offset);
  // The constant comes last, where it is a displacement in the instruction that uses the address.
  if (offset.offset() != 0) steps.push_back(constant(integer(offset.offset())));
  for (const Reg step : steps) {
    expect(type(step).lanes == 1, "an address is a scalar");
    address = pure({Opcode::advance, type(address), {address, step}});
  }
  return address;
}

Reg Builder::value(const Atom& atom) {
  if (const std::optional<Reg> known = find(atom.hash)) return *known;
  expect(atom.kind > Atom::Kind::index, "a symbol or an index is used only where it has a value");
  Reg result = atom.kind == Atom::Kind::quotient ? quotient(atom) : value(atom.operands[0]);
  for (size_t position = 1; atom.kind != Atom::Kind::quotient && position < atom.operands.size(); ++position) {
    const Reg next = value(atom.operands[position]);
    if (atom.kind == Atom::Kind::broadcast) {
      result = apply(Function::select, {apply(Function::equal, {result, value(1)}), next, result});
    } else {
      result = apply(atom.kind == Atom::Kind::min ? Function::min : Function::max, {result, next});
    }
  }
  remember(atom.hash, result);
  return result;
}

Reg Builder::quotient(const Atom& atom) {
  const Reg divisor = convert(Function::bitcast, value(max(atom.operands[1], 1)), DType::u64);
  const auto divide = [&](Reg dividend) {
    const Reg result = apply(Function::divide, {convert(Function::bitcast, dividend, DType::u64), divisor});
    return convert(Function::bitcast, result, DType::i64);
  };
  const Reg dividend = value(atom.operands[0]);
  if (atom.nonnegative) return divide(dividend);
  // Rounding a negative number down is rounding its complement towards zero.
  const Reg sign = apply(Function::shift_right, {dividend, value(63)});
  return apply(Function::bit_xor, {divide(apply(Function::bit_xor, {dividend, sign})), sign});
}

}  // namespace tenon::kernel
