// Division of sizes. Its rules are what turn a chain of reshapes back into plain strides.
#include <algorithm>
#include <numeric>

#include "ir/size.h"
#include "support/error.h"

namespace tenon {
namespace {

/// A dividend as `divisor * quotient + rest`.
struct Split {
  Size quotient;
  Size rest;
};

int64_t floor_quotient(int64_t dividend, int64_t divisor) { return dividend / divisor - (dividend % divisor < 0); }

bool remove_factor(std::vector<AtomRef>& factors, const Atom& atom) {
  const auto found = std::ranges::find(factors, atom.hash, &Atom::hash);
  if (found == factors.end()) return false;
  factors.erase(found);
  return true;
}

std::optional<Term> divide_exactly(Term term, const Term& divisor) {
  if (divisor.coefficient <= 0 || term.coefficient % divisor.coefficient != 0) return std::nullopt;
  term.coefficient /= divisor.coefficient;
  for (const AtomRef& atom : divisor.factors) {
    if (!remove_factor(term.factors, *atom)) return std::nullopt;
  }
  return term;
}

Term common_factor(Term term, const Term& other) {
  Term common{std::gcd(term.coefficient % other.coefficient, other.coefficient), {}};
  for (const AtomRef& atom : other.factors) {
    if (remove_factor(term.factors, *atom)) common.factors.push_back(atom);
  }
  return common;
}

std::optional<Term> as_term(const Size& size) {
  if (size.constant()) return Term{size.offset(), {}};
  if (size.terms().size() == 1 && size.offset() == 0 && size.terms()[0].coefficient > 0) return size.terms()[0];
  return std::nullopt;
}

Split split_by_term(const Size& dividend, const Term& divisor) {
  std::vector<Term> quotient;
  std::vector<Term> rest;
  for (const Term& term : dividend.terms()) {
    const std::optional<Term> part = divide_exactly(term, divisor);
    (part ? quotient : rest).push_back(part.value_or(term));
  }
  const int64_t whole = divisor.factors.empty() ? floor_quotient(dividend.offset(), divisor.coefficient) : 0;
  return {Size::sum(std::move(quotient), whole),
          Size::sum(std::move(rest), dividend.offset()) - Size(whole) * divisor.coefficient};
}

/// Takes out each multiple of a divisor with several terms that leaves the dividend shorter.
Split split_by_polynomial(const Size& dividend, const Size& divisor) {
  Split split{0, dividend};
  for (const Term& term : dividend.terms()) {
    const std::optional<Term> part = divide_exactly(term, divisor.terms()[0]);
    if (!part) continue;
    const Size multiple = Size::sum({*part});
    const Size rest = split.rest - multiple * divisor;
    if (rest.terms().size() < split.rest.terms().size()) split = {split.quotient + multiple, rest};
  }
  return split;
}

bool lies_below(const Size& size, const Size& limit) {
  return size == 0 || (is_nonnegative(size) && is_nonnegative(limit - size - 1));
}

/// Divides a dividend that has no term which the divisor divides.
Size divide_rest(const Size& rest, const Size& divisor) {
  if (lies_below(rest, divisor)) return 0;
  if (const std::optional<Term> whole = as_term(divisor)) {
    // (g * a + r) / (g * d) is a / d where r lies below g.
    for (const Term& term : rest.terms()) {
      const Term common = common_factor(term, *whole);
      const Size factor = Size::sum({common});
      if (factor == 1 || factor == divisor) continue;
      const Split split = split_by_term(rest, common);
      if (lies_below(split.rest, factor))
        return floor_div(split.quotient, Size::sum({*divide_exactly(*whole, common)}));
    }
  }
  if (const Atom* inner = rest.atom(); inner != nullptr && inner->kind == Atom::Kind::quotient) {
    return floor_div(inner->operands[0], inner->operands[1] * divisor);
  }
  return Size::of(Atom::make(Atom::Kind::quotient, "", {rest, divisor}));
}

}  // namespace

Size floor_div(const Size& dividend, const Size& divisor) {
  if (divisor == 0) fail("a size is divided by zero");
  if (divisor == 1) return dividend;
  if (divisor.constant() && divisor.offset() < 0) return floor_div(-dividend, -divisor);
  if (divisor.constant() && dividend.constant()) return floor_quotient(dividend.offset(), divisor.offset());
  if (lies_below(dividend, divisor)) return 0;
  const std::optional<Term> term = as_term(divisor);
  const Split split = term ? split_by_term(dividend, *term) : split_by_polynomial(dividend, divisor);
  return split.quotient + divide_rest(split.rest, divisor);
}

Size ceil_div(const Size& dividend, const Size& divisor) { return floor_div(dividend + divisor - 1, divisor); }
Size mod(const Size& dividend, const Size& divisor) { return dividend - divisor * floor_div(dividend, divisor); }
Size round_up(const Size& size, const Size& step) { return ceil_div(size, step) * step; }

}  // namespace tenon
