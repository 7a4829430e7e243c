// Symbolic integers, for both the sizes of tensors and the positions within them.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace tenon {

struct Atom;
using AtomRef = std::shared_ptr<const Atom>;

/// A coefficient times a product of atoms, which are sorted and may repeat.
struct Term {
  int64_t coefficient = 1;
  std::vector<AtomRef> factors;
};

/// A polynomial over atoms, in a canonical form, so that sizes which are written differently compare equal.
/// Arithmetic that overflows 64 bits throws an `Error`.
class Size {
 public:
  Size(int64_t value = 0) : offset_(value) {}

  /// A size that is known only at run time and is never negative. Equal names are the same size.
  static Size symbol(std::string name);
  /// A variable that takes the values from 0 up to but excluding `extent`.
  static Size index(std::string name, Size extent);
  /// The polynomial that is just `atom`.
  static Size of(AtomRef atom);
  /// The sum of `terms`, in any order, and `offset`.
  static Size sum(std::vector<Term> terms, int64_t offset = 0);

  /// The value, if it is known at compile time.
  std::optional<int64_t> constant() const { return terms_ ? std::nullopt : std::optional(offset_); }
  /// The terms that have atoms.
  std::span<const Term> terms() const { return terms_ ? std::span(terms_->list) : std::span<const Term>(); }
  /// The term that has none.
  int64_t offset() const { return offset_; }
  /// The atom, if the polynomial is nothing more than one.
  const Atom* atom() const;
  uint64_t hash() const;

  /// Whether the two are the same polynomial. Different polynomials may still have one value at run time.
  friend bool operator==(const Size& left, const Size& right) {
    return left.offset_ == right.offset_ && left.terms_hash() == right.terms_hash();
  }

 private:
  struct Terms {
    std::vector<Term> list;
    uint64_t hash;
  };
  uint64_t terms_hash() const { return terms_ ? terms_->hash : 0; }

  int64_t offset_ = 0;
  std::shared_ptr<const Terms> terms_;
};

/// A factor that polynomial arithmetic cannot look into.
struct Atom {
  enum class Kind : uint8_t { symbol, index, quotient, min, max, broadcast };

  /// An atom with exactly these parts, unsimplified.
  static AtomRef make(Kind kind, std::string name, std::vector<Size> operands);

  Kind kind;
  std::string name;            ///< Of a symbol or an index.
  std::vector<Size> operands;  ///< An index's extent, or the two or more arguments.
  uint64_t hash;               ///< Stands for the whole atom.
  int depth;                   ///< Greater than that of every atom inside.
  bool nonnegative;
};

Size operator+(const Size& left, const Size& right);
Size operator-(const Size& left, const Size& right);
Size operator*(const Size& left, const Size& right);
Size operator-(const Size& size);

/// The quotient, rounded down. A symbolic divisor is taken to be positive; should it be 0 at run time it counts as 1.
Size floor_div(const Size& dividend, const Size& divisor);
/// The quotient by a positive divisor, rounded up.
Size ceil_div(const Size& dividend, const Size& divisor);
/// The remainder of `floor_div`. It is kept as a difference, so that splitting and rejoining an index cancels.
Size mod(const Size& dividend, const Size& divisor);
/// The least multiple of `step` that is not below `size`.
Size round_up(const Size& size, const Size& step);
Size min(const Size& left, const Size& right);
Size max(const Size& left, const Size& right);
/// The size that the two broadcast to: `right` where `left` is 1, else `left`.
Size broadcast_size(const Size& left, const Size& right);

/// What can be said of a claim at compile time.
enum class Truth : uint8_t { no, yes, unknown };

/// Whether `size` is certainly not negative.
bool is_nonnegative(const Size& size);
/// Whether `left` <= `right`.
Truth at_most(const Size& left, const Size& right);
/// Whether the two have the same value.
Truth equal(const Size& left, const Size& right);

/// Gives an atom's replacement, or nothing to keep it and look inside it.
using Substitution = std::function<std::optional<Size>(const Atom&)>;
/// `size` with atoms replaced, simplified again.
Size substitute(const Size& size, const Substitution& replacement);
/// Whether `test` holds for any atom that the value of `size` depends on.
bool any_atom(const Size& size, const std::function<bool(const Atom&)>& test);

/// The values of symbols, by name.
using SymbolValues = std::map<std::string, int64_t, std::less<>>;
/// `size` with the given symbols replaced by their values.
Size substitute(const Size& size, const SymbolValues& values);
/// The value of `size` if every symbol were `typical`, for weighing choices whose result does not depend on it.
double estimate(const Size& size, double typical = 100);

/// The size as a formula, such as "2 * batch + 1".
std::string to_string(const Size& size);

}  // namespace tenon
