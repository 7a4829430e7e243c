#include "plan/size_program.h"

#include "plan/unit.h"
#include "support/error.h"

namespace tenon {

using runtime::SizeStep;
using runtime::Slot;

SizeProgram::SizeProgram(const Graph& graph) {
  known_atoms_[thread_count().atom()->hash] = step(SizeStep::threads, 0);
  for (int64_t input = 0; input < graph.inputs().size(); ++input) {
    const Shape& shape = graph[graph.inputs()[input].node].shape();
    for (int64_t axis = 0; axis < shape.size(); ++axis) {
      const Atom* atom = shape[axis].atom();
      if (atom != nullptr && atom->kind == Atom::Kind::symbol)
        known_atoms_.emplace(atom->hash, step(SizeStep::extent, input, axis));
    }
  }
}

Slot SizeProgram::step(SizeStep::Kind kind, int64_t left, int64_t right) {
  const auto [known, is_new] = known_steps_.emplace(std::tuple(kind, left, right), static_cast<Slot>(steps_.size()));
  if (is_new) steps_.push_back({kind, left, right});
  return known->second;
}

Slot SizeProgram::slot(const Size& size) {
  std::optional<Slot> total;
  const auto combine = [&](std::optional<Slot>& into, SizeStep::Kind kind, Slot next) {
    into = into ? step(kind, *into, next) : next;
  };
  for (const Term& term : size.terms()) {
    std::optional<Slot> product;
    for (const AtomRef& factor : term.factors) combine(product, SizeStep::multiply, slot(*factor));
    if (term.coefficient != 1) combine(product, SizeStep::multiply, step(SizeStep::constant, term.coefficient));
    combine(total, SizeStep::add, *product);
  }
  if (!total || size.offset() != 0) combine(total, SizeStep::add, step(SizeStep::constant, size.offset()));
  return *total;
}

Slot SizeProgram::slot(const Atom& atom) {
  if (const auto known = known_atoms_.find(atom.hash); known != known_atoms_.end()) return known->second;
  SizeStep::Kind kind = SizeStep::broadcast;
  switch (atom.kind) {
    case Atom::Kind::symbol: fail("the size '{}' cannot be told from the inputs: no input has it as a size", atom.name);
    case Atom::Kind::index: unreachable("a size of the plan holds no index");
    case Atom::Kind::quotient: kind = SizeStep::quotient; break;
    case Atom::Kind::min: kind = SizeStep::min; break;
    case Atom::Kind::max: kind = SizeStep::max; break;
    case Atom::Kind::broadcast: break;
  }
  Slot result = slot(atom.operands[0]);
  for (size_t position = 1; position < atom.operands.size(); ++position)
    result = step(kind, result, slot(atom.operands[position]));
  return known_atoms_[atom.hash] = result;
}

Slot SizeProgram::aligned(Slot slot, int64_t alignment) {
  const Slot unit = step(SizeStep::constant, alignment);
  const Slot padded = step(SizeStep::add, slot, step(SizeStep::constant, alignment - 1));
  return step(SizeStep::multiply, step(SizeStep::quotient, padded, unit), unit);
}

}  // namespace tenon
