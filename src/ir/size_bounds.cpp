// Proving inequalities between sizes, and the operations that simplify by them: min, max and broadcast.
#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/size.h"
#include "support/error.h"

namespace tenon {
namespace {

bool plainly_nonnegative(const Size& size) {
  return size.offset() >= 0 && std::ranges::all_of(size.terms(), [](const Term& term) {
           return term.coefficient > 0 && std::ranges::all_of(term.factors, &Atom::nonnegative);
         });
}

/// A polynomial as `slope * atom + rest`.
struct Linear {
  Size slope;
  Size rest;

  Size at(const Size& value) const { return slope * value + rest; }
};

std::optional<Linear> linear_in(const Size& size, const Atom& atom) {
  std::vector<Term> slope;
  std::vector<Term> rest;
  for (Term term : size.terms()) {
    const size_t power = std::erase_if(term.factors, [&](const AtomRef& factor) { return factor->hash == atom.hash; });
    if (power > 1) return std::nullopt;
    (power == 1 ? slope : rest).push_back(std::move(term));
  }
  return Linear{Size::sum(std::move(slope)), Size::sum(std::move(rest), size.offset())};
}

/// Shows that a polynomial is not negative by replacing its atoms, outermost first, with their worst bounds.
class Prover {
 public:
  bool nonnegative(const Size& size) {
    if (plainly_nonnegative(size)) return true;
    const Atom* atom = outermost(size);
    if (atom == nullptr || --fuel_ < 0) return false;
    const std::optional<Linear> linear = linear_in(size, *atom);
    if (!linear) return false;
    if (nonnegative(linear->slope)) return holds_at_least(*linear, *atom);
    return nonnegative(-linear->slope) && holds_at_greatest(*linear, *atom);
  }

 private:
  static const Atom* outermost(const Size& size) {
    const Atom* best = nullptr;
    for (const Term& term : size.terms()) {
      for (const AtomRef& atom : term.factors) {
        if (atom->kind != Atom::Kind::symbol && (best == nullptr || atom->depth > best->depth)) best = atom.get();
      }
    }
    return best;
  }

  bool holds_at_least(const Linear& linear, const Atom& atom) {
    const auto holds_at = [&](const Size& bound) { return nonnegative(linear.at(bound)); };
    const std::vector<Size>& operands = atom.operands;
    if (atom.nonnegative && holds_at(0)) return true;
    switch (atom.kind) {
      case Atom::Kind::min: return std::ranges::all_of(operands, holds_at);
      case Atom::Kind::max: return std::ranges::any_of(operands, holds_at);
      case Atom::Kind::quotient: return holds_scaled(linear, operands[0] - operands[1] + 1, operands[1]);
      default: return false;
    }
  }

  bool holds_at_greatest(const Linear& linear, const Atom& atom) {
    const auto holds_at = [&](const Size& bound) { return nonnegative(linear.at(bound)); };
    const std::vector<Size>& operands = atom.operands;
    switch (atom.kind) {
      case Atom::Kind::index: return holds_at(operands[0] - 1);
      case Atom::Kind::min: return std::ranges::any_of(operands, holds_at);
      case Atom::Kind::quotient: return holds_scaled(linear, operands[0], operands[1]);
      default: return std::ranges::all_of(operands, holds_at);
    }
  }

  /// Tests at `bound / divisor`. An integer is not negative if `divisor` times it exceeds `-divisor`.
  bool holds_scaled(const Linear& linear, const Size& bound, const Size& divisor) {
    return nonnegative(linear.slope * bound + linear.rest * divisor + divisor - 1);
  }

  int fuel_ = 64;
};

/// The value of `size` with large symbols and each index at one end of its range, or NaN if that is no valid case.
double sample(const Size& size, bool at_top) {
  constexpr int kDeepestSampled = 8;
  constexpr double kInvalid = std::numeric_limits<double>::quiet_NaN();
  auto total = static_cast<double>(size.offset());
  for (const Term& term : size.terms()) {
    auto product = static_cast<double>(term.coefficient);
    for (const AtomRef& atom : term.factors) {
      if (atom->depth > kDeepestSampled || atom->kind == Atom::Kind::broadcast) return kInvalid;
      const double first = atom->operands.empty() ? 1009 : sample(atom->operands[0], at_top);
      const double second = atom->operands.size() < 2 ? first : sample(atom->operands[1], at_top);
      if (std::isnan(first + second)) return kInvalid;
      switch (atom->kind) {
        case Atom::Kind::index: product *= first < 1 ? kInvalid : at_top ? first - 1 : 0; break;
        case Atom::Kind::quotient: product *= second < 1 ? kInvalid : std::floor(first / second); break;
        case Atom::Kind::min: product *= std::min(first, second); break;
        default: product *= std::max(first, second);
      }
    }
    total += std::abs(product) < 0x1p48 ? product : kInvalid;
  }
  return total;
}

/// Whether `left <= right - gap` for certain. A proof that overflows proves nothing.
bool proves_at_most(const Size& left, const Size& right, int gap) {
  if (left.constant() && right.constant())
    return gap == 0 ? left.offset() <= right.offset() : left.offset() < right.offset();
  if (gap == 0 && right == std::numeric_limits<int64_t>::max()) return true;
  if (gap == 0 && left == std::numeric_limits<int64_t>::min()) return true;
  // Most claims that cannot be proved are false, and a counterexample is far cheaper than a failed proof.
  for (const bool at_top : {true, false}) {
    if (sample(left, at_top) + gap > sample(right, at_top)) return false;
  }
  try {
    return Prover().nonnegative(right - left - gap);
  } catch (const Error&) {
    return false;
  }
}

Size symmetric(Atom::Kind kind, std::vector<Size> operands) {
  std::ranges::sort(operands, {}, [](const Size& size) { return std::pair(size.constant().has_value(), size.hash()); });
  operands.erase(std::unique(operands.begin(), operands.end()), operands.end());
  return operands.size() == 1 ? operands[0] : Size::of(Atom::make(kind, "", std::move(operands)));
}

}  // namespace

bool is_nonnegative(const Size& size) { return plainly_nonnegative(size) || proves_at_most(0, size, 0); }

Truth at_most(const Size& left, const Size& right) {
  if (left == right || proves_at_most(left, right, 0)) return Truth::yes;
  return proves_at_most(right, left, 1) ? Truth::no : Truth::unknown;
}

Truth equal(const Size& left, const Size& right) {
  if (left == right) return Truth::yes;
  return proves_at_most(left, right, 1) || proves_at_most(right, left, 1) ? Truth::no : Truth::unknown;
}

Size min(const Size& left, const Size& right) {
  if (proves_at_most(left, right, 0)) return left;
  return proves_at_most(right, left, 0) ? right : symmetric(Atom::Kind::min, {left, right});
}

Size max(const Size& left, const Size& right) {
  if (proves_at_most(left, right, 0)) return right;
  return proves_at_most(right, left, 0) ? left : symmetric(Atom::Kind::max, {left, right});
}

Size broadcast_size(const Size& left, const Size& right) {
  if (left == 1) return right;
  if (right == 1 || equal(left, 1) == Truth::no) return left;
  if (equal(right, 1) == Truth::no) return right;
  std::vector<Size> operands;
  for (const Size& side : {left, right}) {
    const Atom* atom = side.atom();
    if (atom != nullptr && atom->kind == Atom::Kind::broadcast) {
      operands.insert(operands.end(), atom->operands.begin(), atom->operands.end());
    } else {
      operands.push_back(side);
    }
  }
  return symmetric(Atom::Kind::broadcast, std::move(operands));
}

}  // namespace tenon
