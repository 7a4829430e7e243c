// Polynomial arithmetic, substitution and printing.
#include "ir/size.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <tuple>
#include <unordered_map>

#include "support/error.h"
#include "support/hash.h"
#include "support/text.h"

namespace tenon {
namespace {

constexpr size_t kMaxTerms = 4096;
constexpr int kMaxDepth = 256;
/// Atoms share their parts, so written out in full they can double at each level. Deeper ones count as mere names.
constexpr int kDeepestSpelled = 12;

int64_t checked_add(int64_t left, int64_t right) {
  int64_t sum = 0;
  if (__builtin_add_overflow(left, right, &sum)) fail("a size overflows 64 bits: {} + {}", left, right);
  return sum;
}

int64_t checked_multiply(int64_t left, int64_t right) {
  int64_t product = 0;
  if (__builtin_mul_overflow(left, right, &product)) fail("a size overflows 64 bits: {} * {}", left, right);
  return product;
}

bool atom_before(const AtomRef& left, const AtomRef& right) {
  return std::tie(left->kind, left->name, left->hash) < std::tie(right->kind, right->name, right->hash);
}

bool term_before(const Term& left, const Term& right) {
  return std::ranges::lexicographical_compare(left.factors, right.factors, atom_before);
}

Size rebuild(const Atom& atom, const std::vector<Size>& operands) {
  switch (atom.kind) {
    case Atom::Kind::symbol: return Size::symbol(atom.name);
    case Atom::Kind::index: return Size::index(atom.name, operands[0]);
    case Atom::Kind::quotient: return floor_div(operands[0], operands[1] == 0 ? 1 : operands[1]);
    case Atom::Kind::min: return min(operands[0], operands[1]);
    case Atom::Kind::max: return max(operands[0], operands[1]);
    case Atom::Kind::broadcast: break;
  }
  Size result = 1;
  for (const Size& operand : operands) result = broadcast_size(result, operand);
  return result;
}

/// Substitutes in each atom once, however often it recurs.
class Substituter {
 public:
  explicit Substituter(const Substitution& replacement) : replacement_(replacement) {}

  Size apply(const Size& size) {
    std::vector<Term> terms;
    for (const Term& term : size.terms()) {
      const auto is_kept = [&](const AtomRef& factor) {
        const Atom* result = apply(factor).atom();
        return result != nullptr && result->hash == factor->hash;
      };
      if (std::ranges::all_of(term.factors, is_kept)) {
        terms.push_back(term);
        continue;
      }
      Size product = term.coefficient;
      for (const AtomRef& factor : term.factors) product = product * apply(factor);
      terms.insert(terms.end(), product.terms().begin(), product.terms().end());
      terms.push_back({product.offset(), {}});
    }
    return Size::sum(std::move(terms), size.offset());
  }

 private:
  const Size& apply(const AtomRef& atom) {
    if (const auto found = done_.find(atom->hash); found != done_.end()) return found->second;
    std::optional<Size> result = replacement_(*atom);
    if (!result) {
      std::vector<Size> operands;
      for (const Size& operand : atom->operands) operands.push_back(apply(operand));
      result = operands == atom->operands ? Size::of(atom) : rebuild(*atom, operands);
    }
    return done_[atom->hash] = *result;
  }

  const Substitution& replacement_;
  std::unordered_map<uint64_t, Size> done_;
};

std::string to_string(const Atom& atom) {
  if (atom.kind <= Atom::Kind::index) return atom.name;
  if (atom.depth > kDeepestSpelled) return fmt::format("size_{:016x}", atom.hash);
  const std::string arguments = join(atom.operands, ", ", [](const Size& size) { return to_string(size); });
  switch (atom.kind) {
    case Atom::Kind::quotient: return "div(" + arguments + ")";
    case Atom::Kind::min: return "min(" + arguments + ")";
    case Atom::Kind::max: return "max(" + arguments + ")";
    default: return "broadcast(" + arguments + ")";
  }
}

}  // namespace

AtomRef Atom::make(Kind kind, std::string name, std::vector<Size> operands) {
  uint64_t hash = hash_combine(hash_bytes(name), static_cast<uint64_t>(kind));
  int depth = 0;
  for (const Size& operand : operands) {
    hash = hash_combine(hash, operand.hash());
    for (const Term& term : operand.terms()) {
      for (const AtomRef& factor : term.factors) depth = std::max(depth, factor->depth);
    }
  }
  if (depth >= kMaxDepth) fail("a size is nested more than {} deep", kMaxDepth);
  bool nonnegative = true;
  if (kind == Kind::quotient) nonnegative = is_nonnegative(operands[0]);
  if (kind == Kind::min) nonnegative = std::ranges::all_of(operands, is_nonnegative);
  if (kind == Kind::max) nonnegative = std::ranges::any_of(operands, is_nonnegative);
  return std::make_shared<const Atom>(Atom{kind, std::move(name), std::move(operands), hash, depth + 1, nonnegative});
}

Size Size::symbol(std::string name) { return of(Atom::make(Atom::Kind::symbol, std::move(name), {})); }

Size Size::index(std::string name, Size extent) {
  return extent == 1 ? 0 : of(Atom::make(Atom::Kind::index, std::move(name), {std::move(extent)}));
}

Size Size::of(AtomRef atom) { return sum({Term{1, {std::move(atom)}}}); }

Size Size::sum(std::vector<Term> terms, int64_t offset) {
  for (Term& term : terms) std::ranges::sort(term.factors, atom_before);
  std::ranges::sort(terms, term_before);
  Terms merged{{}, 1};
  merged.list.reserve(terms.size());
  for (Term& term : terms) {
    if (term.factors.empty()) {
      offset = checked_add(offset, term.coefficient);
    } else if (!merged.list.empty() && !term_before(merged.list.back(), term)) {
      merged.list.back().coefficient = checked_add(merged.list.back().coefficient, term.coefficient);
    } else {
      merged.list.push_back(std::move(term));
    }
  }
  std::erase_if(merged.list, [](const Term& term) { return term.coefficient == 0; });
  Size size = offset;
  if (merged.list.empty()) return size;
  for (const Term& term : merged.list) {
    merged.hash = hash_combine(merged.hash, term.coefficient);
    for (const AtomRef& factor : term.factors) merged.hash = hash_combine(merged.hash, factor->hash);
  }
  size.terms_ = std::make_shared<const Terms>(std::move(merged));
  return size;
}

const Atom* Size::atom() const {
  if (offset_ != 0 || terms().size() != 1) return nullptr;
  const Term& term = terms()[0];
  return term.coefficient == 1 && term.factors.size() == 1 ? term.factors[0].get() : nullptr;
}

uint64_t Size::hash() const { return hash_combine(terms_hash(), offset_); }

Size operator+(const Size& left, const Size& right) {
  if (left == 0) return right;
  if (right == 0) return left;
  if (left.constant() && right.constant()) return checked_add(left.offset(), right.offset());
  std::vector<Term> terms(left.terms().begin(), left.terms().end());
  terms.insert(terms.end(), right.terms().begin(), right.terms().end());
  return Size::sum(std::move(terms), checked_add(left.offset(), right.offset()));
}

Size operator*(const Size& left, const Size& right) {
  if (left == 1) return right;
  if (right == 1) return left;
  if (left.terms().size() * right.terms().size() > kMaxTerms) fail("a size has more than {} terms", kMaxTerms);
  std::vector<Term> terms;
  for (const Term& first : left.terms()) {
    if (right.offset() != 0) terms.push_back({checked_multiply(first.coefficient, right.offset()), first.factors});
    for (const Term& second : right.terms()) {
      Term& product = terms.emplace_back(Term{checked_multiply(first.coefficient, second.coefficient), first.factors});
      product.factors.insert(product.factors.end(), second.factors.begin(), second.factors.end());
    }
  }
  for (const Term& second : right.terms()) {
    if (left.offset() != 0) terms.push_back({checked_multiply(second.coefficient, left.offset()), second.factors});
  }
  return Size::sum(std::move(terms), checked_multiply(left.offset(), right.offset()));
}

Size operator-(const Size& size) { return size * -1; }
Size operator-(const Size& left, const Size& right) { return left + -right; }

Size substitute(const Size& size, const Substitution& replacement) {
  return size.constant() ? size : Substituter(replacement).apply(size);
}

Size substitute(const Size& size, const SymbolValues& values) {
  return substitute(size, [&](const Atom& atom) -> std::optional<Size> {
    const auto found = atom.kind == Atom::Kind::symbol ? values.find(atom.name) : values.end();
    return found == values.end() ? std::nullopt : std::optional<Size>(found->second);
  });
}

bool any_atom(const Size& size, const std::function<bool(const Atom&)>& test) {
  std::vector<const Size*> pending = {&size};
  std::set<uint64_t> seen;
  while (!pending.empty()) {
    const Size& next = *pending.back();
    pending.pop_back();
    for (const Term& term : next.terms()) {
      for (const AtomRef& atom : term.factors) {
        if (test(*atom)) return true;
        if (atom->kind <= Atom::Kind::index || !seen.insert(atom->hash).second) continue;
        for (const Size& operand : atom->operands) pending.push_back(&operand);
      }
    }
  }
  return false;
}

double estimate(const Size& size, double typical) {
  auto total = static_cast<double>(size.offset());
  for (const Term& term : size.terms()) {
    auto product = static_cast<double>(term.coefficient);
    for (const AtomRef& atom : term.factors) {
      const auto operand = [&](int which) {
        return atom->depth > kDeepestSpelled ? typical : estimate(atom->operands[which], typical);
      };
      switch (atom->kind) {
        case Atom::Kind::quotient: product *= std::floor(operand(0) / std::max(operand(1), 1.0)); break;
        case Atom::Kind::min: product *= std::min(operand(0), operand(1)); break;
        case Atom::Kind::max: product *= std::max(operand(0), operand(1)); break;
        default: product *= typical;
      }
    }
    total += product;
  }
  return total;
}

std::string to_string(const Size& size) {
  std::string text;
  const auto append = [&](int64_t coefficient, const std::string& factors) {
    std::string digits = std::to_string(coefficient);
    if (coefficient < 0) digits.erase(0, 1);
    if (coefficient < 0) text += text.empty() ? "-" : " - ";
    if (coefficient >= 0 && !text.empty()) text += " + ";
    if (factors.empty() || digits != "1") text += factors.empty() ? digits : digits + " * ";
    text += factors;
  };
  for (const Term& term : size.terms()) {
    append(term.coefficient, join(term.factors, " * ", [](const AtomRef& atom) { return to_string(*atom); }));
  }
  if (size.offset() != 0 || text.empty()) append(size.offset(), "");
  return text;
}

}  // namespace tenon
