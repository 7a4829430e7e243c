#include "plan/size_program.h"

#include "plan/unit.h"
#include "support/error.h"

namespace tenon {

using runtime::Slot;

SizeProgram::SizeProgram(const Graph& graph) {
  known_atoms_[thread_count().atom()->hash] = step(runtime::kSizeThreads, 0);
  known_atoms_[Size::symbol("$run").atom()->hash] = step(runtime::kSizeRun, 0);
  for (int64_t input = 0; input < graph.inputs().size(); ++input) {
    const Shape& shape = graph[graph.inputs()[input].node].shape();
    for (int64_t axis = 0; axis < shape.size(); ++axis) {
      const Atom* atom = shape[axis].atom();
      if (atom != nullptr && atom->kind == Atom::Kind::symbol)
        known_atoms_.emplace(atom->hash, step(runtime::kSizeExtent, input, axis));
    }
  }
}

Slot SizeProgram::step(runtime::SizeKind kind, int64_t left, int64_t right) {
  const auto [known, is_new] = known_steps_.emplace(std::tuple(kind, left, right), static_cast<Slot>(steps_.size()));
  if (is_new) steps_.push_back({kind, left, right});
  return known->second;
}

Slot SizeProgram::slot(const Size& size) {
  std::optional<Slot> total;
  const auto combine = [&](std::optional<Slot>& into, runtime::SizeKind kind, Slot next) {
    into = into ? step(kind, *into, next) : next;
  };
  for (const Term& term : size.terms()) {
    std::optional<Slot> product;
    for (const AtomRef& factor : term.factors) combine(product, runtime::kSizeMultiply, slot(*factor));
    if (term.coefficient != 1) combine(product, runtime::kSizeMultiply, step(runtime::kSizeConstant, term.coefficient));
    combine(total, runtime::kSizeAdd, *product);
  }
  if (!total || size.offset() != 0) combine(total, runtime::kSizeAdd, step(runtime::kSizeConstant, size.offset()));
  return *total;
}

Slot SizeProgram::slot(const Atom& atom) {
  if (const auto known = known_atoms_.find(atom.hash); known != known_atoms_.end()) return known->second;
  runtime::SizeKind kind = runtime::kSizeBroadcast;
  switch (atom.kind) {
    case Atom::Kind::symbol: fail("the size '{}' cannot be told from the inputs: no input has it as a size", atom.name);
    case Atom::Kind::index: unreachable("a size of the plan holds no index");
    case Atom::Kind::quotient: kind = runtime::kSizeQuotient; break;
    case Atom::Kind::min: kind = runtime::kSizeMin; break;
    case Atom::Kind::max: kind = runtime::kSizeMax; break;
    case Atom::Kind::broadcast: break;
  }
  Slot result = slot(atom.operands[0]);
  for (size_t position = 1; position < atom.operands.size(); ++position)
    result = step(kind, result, slot(atom.operands[position]));
  return known_atoms_[atom.hash] = result;
}

Slot SizeProgram::declare(const Size& symbol) {
  return known_atoms_[symbol.atom()->hash] = step(runtime::kSizeGiven, end());
}

bool SizeProgram::can_compute(const Size& size) const {
  return !any_atom(size, [&](const Atom& atom) {
    return atom.kind == Atom::Kind::symbol && atom.name.starts_with(kBoundMark) && !known_atoms_.contains(atom.hash);
  });
}

void SizeProgram::forget(Slot first) {
  for (const runtime::SizeStep& step : std::span(steps_).subspan(first)) {
    const auto known = known_steps_.find({step.kind, step.left, step.right});
    if (known != known_steps_.end() && known->second >= first) known_steps_.erase(known);
  }
  std::erase_if(known_atoms_, [&](const auto& entry) { return entry.second >= first; });
}

Slot SizeProgram::aligned(Slot slot, int64_t alignment) {
  const Slot unit = step(runtime::kSizeConstant, alignment);
  const Slot padded = step(runtime::kSizeAdd, slot, step(runtime::kSizeConstant, alignment - 1));
  return step(runtime::kSizeMultiply, step(runtime::kSizeQuotient, padded, unit), unit);
}

}  // namespace tenon
