#include "lang/solver.h"

#include <algorithm>
#include <ranges>
#include "ir/graph.h"

namespace tenon::lang {
namespace {

constexpr size_t kMaxExplained = 2;

/// Nothing can be learnt of a size that depends on data.
bool is_opaque(const Atom& atom) { return atom.name.starts_with(kBoundMark); }

/// The value of the atom that is all of `term` for which `difference` is 0, if that is a polynomial of other atoms.
std::optional<Size> solve(const Size& difference, const Term& term) {
  const Size rest = Size::sum({term}) - difference;
  const uint64_t solved = term.factors[0]->hash;
  if (any_atom(rest, [&](const Atom& atom) { return atom.hash == solved || is_opaque(atom); })) return std::nullopt;
  const Size value =
      term.coefficient > 0 ? floor_div(rest, term.coefficient) : floor_div(-rest, -Size(term.coefficient));
  return value * term.coefficient == rest && is_nonnegative(value) ? std::optional(value) : std::nullopt;
}

}  // namespace

Size Solver::unknown(const std::string& input, int axis) {
  const std::string name = fmt::format("{}.{}", input, axis);
  unknowns_.emplace(name, fmt::format("axis {} of {}", axis, input));
  return resolve(Size::symbol(name));
}

Size Solver::resolve(Size size) const {
  while (any_atom(size, [&](const Atom& atom) { return facts_.contains(atom.name); })) {
    size = substitute(size, [&](const Atom& atom) {
      const auto found = facts_.find(atom.name);
      return found == facts_.end() ? std::nullopt : std::optional(found->second.value);
    });
  }
  return size;
}

bool Solver::admits(const Size& left, const Size& right, Span place) {
  const Size difference = resolve(left - right);
  const Truth truth = equal(difference, 0);
  if (truth != Truth::unknown) return truth == Truth::yes;
  if (assumed.contains(difference.hash()) || (learns && learn(difference, place))) return true;
  const Term& first = difference.terms()[0];
  const bool is_linear_in_one = difference.terms().size() == 1 && first.factors.size() == 1;
  if (is_linear_in_one && first.coefficient != -1 && difference.offset() % first.coefficient != 0) return false;
  return any_atom(difference, [&](const Atom& atom) {
    return atom.kind != Atom::Kind::symbol || is_opaque(atom) || unknowns_.contains(atom.name);
  });
}

bool Solver::learn(const Size& difference, Span place) {
  for (const Term& term : difference.terms() | std::views::reverse) {
    const auto unknown = unknowns_.find(term.factors[0]->name);
    if (term.factors.size() != 1 || unknown == unknowns_.end()) continue;
    const std::optional<Size> value = solve(difference, term);
    if (!value) continue;
    facts_[unknown->first] = {*value,
                              {place, fmt::format("{} is inferred here to be {}", unknown->second, to_string(*value))}};
    news_.push_back(unknown->first);
    return true;
  }
  return false;
}

void Solver::assume(const Size& left, const Size& right) {
  assumed.insert({resolve(left - right).hash(), resolve(right - left).hash()});
}

bool Solver::take_news() {
  // A fact rests only on unknowns that were solved later, so this shortens every chain to one step.
  for (const std::string& name : news_ | std::views::reverse) facts_[name].value = resolve(facts_[name].value);
  const bool has_news = !news_.empty();
  news_.clear();
  assumed.clear();
  return has_news;
}

std::vector<Note> Solver::explain(const Size& left, const Size& right) const {
  std::vector<Note> notes;
  for (const auto& [name, fact] : facts_) {
    if (notes.size() < kMaxExplained && (fact.value == left || fact.value == right)) notes.push_back(fact.reason);
  }
  return notes;
}

}  // namespace tenon::lang
