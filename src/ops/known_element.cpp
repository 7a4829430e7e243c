#include "ops/known_element.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "ops/arithmetic.h"
#include "support/error.h"

namespace tenon {
namespace {

constexpr size_t kMaxConditions = 32;
/// A float constant joins a formula if it is a multiple of the inverse of this.
constexpr int64_t kFinestDenominator = 1024;

/// A number as a formula, with a positive denominator.
struct Fraction {
  Size top;
  Size bottom = 1;

  bool exact() const { return bottom.constant() && std::has_single_bit(static_cast<uint64_t>(bottom.offset())); }
};

std::optional<Fraction> fraction_of(const KnownElement& element) {
  if (element.numerator) return Fraction{*element.numerator, element.denominator};
  if (!element.scalar || is_small(element.scalar->dtype)) return std::nullopt;
  const double value = element.scalar->to_double();
  if (!is_float(element.scalar->dtype)) {
    const int64_t integer = element.scalar->to_integer();
    return integer < 0 && value > 0 ? std::nullopt : std::optional(Fraction{integer});
  }
  for (int64_t bottom = 1; bottom <= kFinestDenominator; bottom *= 2) {
    const double top = value * static_cast<double>(bottom);
    if (top == std::floor(top) && std::abs(top) <= 0x1p53) return Fraction{static_cast<int64_t>(top), bottom};
  }
  return std::nullopt;
}

/// 1 where `left` is less than `right`, else 0.
Size is_less(const Size& left, const Size& right) { return min(max(right - left, 0), 1); }

Size is_different(const Size& left, const Size& right) {
  const Truth same = equal(left, right);
  if (same != Truth::unknown) return same == Truth::no ? 1 : 0;
  return min(max(left - right, right - left), 1);
}

Size truncated(const Fraction& x) {
  if (x.bottom == 1) return x.top;
  return floor_div(max(x.top, 0), x.bottom) - floor_div(max(-x.top, 0), x.bottom);
}

/// Works out one function of formulas, and gathers the conditions under which the result is right.
class Derivation {
 public:
  Derivation(DType operand, DType result) : operand_(operand), result_(result) {}

  KnownElement run(Function function, std::span<const KnownElement> operands) {
    std::vector<Fraction> x;
    for (const KnownElement& operand : operands) {
      const std::optional<Fraction> fraction = fraction_of(operand);
      if (!fraction) return {};
      x.push_back(*fraction);
      for (const Requirement& condition : operand.conditions) assume(condition);
    }
    std::optional<Fraction> value = rounding(function, x[0]);
    if (!value && std::ranges::all_of(x, &Fraction::exact)) value = arithmetic(function, x);
    if (!value || !fits(*value) || !possible_) return {};
    if (value->top.constant() && value->bottom == 1 && !is_float(result_)) {
      return {.scalar = Scalar::of_integer(result_, value->top.offset()), .conditions = std::move(conditions_)};
    }
    return {.numerator = value->top, .denominator = value->bottom, .conditions = std::move(conditions_)};
  }

 private:
  void assume(const Requirement& condition) {
    const Truth truth = holds(condition);
    const auto same = [&](const Requirement& other) {
      return other.left == condition.left && other.right == condition.right;
    };
    if (truth == Truth::unknown && std::ranges::none_of(conditions_, same)) conditions_.push_back(condition);
    if (truth == Truth::no || conditions_.size() > kMaxConditions) possible_ = false;
  }

  bool fits(const Fraction& value) {
    if (result_ == DType::i64 || result_ == DType::boolean) return true;
    if (result_ != DType::i32 && result_ != DType::f32 && result_ != DType::f64) return false;
    const int64_t limit = (int64_t{1} << (result_ == DType::f64 ? 53 : result_ == DType::i32 ? 31 : 24)) - 1;
    const std::string message = fmt::format("a size is computed in {}, which cannot hold {{0}}", name_of(result_));
    assume({value.top, Relation::at_most, limit, message});
    assume({-value.top, Relation::at_most, limit, message});
    return true;
  }

  /// The functions that need only the whole part of their operand to be right.
  std::optional<Fraction> rounding(Function function, const Fraction& x) const {
    if (function == Function::floor) return Fraction{floor_div(x.top, x.bottom)};
    if (function == Function::ceil) return Fraction{ceil_div(x.top, x.bottom)};
    if (function == Function::trunc || (function == Function::cast && is_integer(result_))) {
      return Fraction{truncated(x)};
    }
    return std::nullopt;
  }

  Fraction quotient(const Size& top, const Size& bottom) {
    const int64_t sign = is_nonnegative(bottom) ? 1 : at_most(bottom, 0) == Truth::yes ? -1 : 1;
    assume({1, Relation::at_most, bottom * sign, "a size is divided by {1}"});
    return {top * sign, bottom * sign};
  }

  std::optional<Fraction> arithmetic(Function function, const std::vector<Fraction>& x) {
    // The last two operands over one denominator; both are powers of two.
    const Fraction& first = x[x.size() == 3 ? 1 : 0];
    const int64_t bottom = std::max(first.bottom.offset(), x.back().bottom.offset());
    const Size a = first.top * (bottom / first.bottom.offset());
    const Size b = x.back().top * (bottom / x.back().bottom.offset());
    switch (function) {
      case Function::add: return Fraction{a + b, bottom};
      case Function::subtract: return Fraction{a - b, bottom};
      case Function::multiply: return Fraction{x[0].top * x[1].top, x[0].bottom * x[1].bottom};
      case Function::divide: return is_float(operand_) ? quotient(a, b) : Fraction{truncated(quotient(a, b))};
      case Function::remainder: return Fraction{a - b * truncated(quotient(a, b)), bottom};
      case Function::negate: return Fraction{-a, bottom};
      case Function::abs: return Fraction{max(a, -a), bottom};
      case Function::max: return Fraction{max(a, b), bottom};
      case Function::min: return Fraction{min(a, b), bottom};
      case Function::equal: return Fraction{1 - is_different(a, b)};
      case Function::not_equal: return Fraction{is_different(a, b)};
      case Function::less: return Fraction{is_less(a, b)};
      case Function::less_equal: return Fraction{1 - is_less(b, a)};
      case Function::select: return Fraction{b + x[0].top * (a - b), bottom};
      case Function::cast: return result_ == DType::boolean ? Fraction{is_different(a, 0)} : x[0];
      default: return operand_ == DType::boolean ? logic(function, a, b) : std::nullopt;
    }
  }

  static std::optional<Fraction> logic(Function function, const Size& a, const Size& b) {
    switch (function) {
      case Function::bit_and: return Fraction{min(a, b)};
      case Function::bit_or: return Fraction{max(a, b)};
      case Function::bit_xor: return Fraction{is_different(a, b)};
      case Function::bit_not: return Fraction{1 - a};
      default: return std::nullopt;
    }
  }

  DType operand_;
  DType result_;
  std::vector<Requirement> conditions_;
  bool possible_ = true;
};

bool is_plain_constant(const KnownElement& element) { return element.scalar && element.conditions.empty(); }

}  // namespace

std::optional<Size> KnownElement::whole() const {
  const std::optional<Fraction> fraction = fraction_of(*this);
  if (!fraction || !fraction->exact()) return std::nullopt;
  if (fraction->bottom == 1) return fraction->top;
  const Size quotient = floor_div(fraction->top, fraction->bottom);
  return quotient * fraction->bottom == fraction->top ? std::optional(quotient) : std::nullopt;
}

KnownElement known_size(const Size& size) {
  if (size.constant()) return {.scalar = Scalar::of_integer(DType::i64, size.offset())};
  return {.numerator = size};
}

KnownElement compute_known(Function function, DType operand, DType result, std::span<const KnownElement> operands) {
  if (function == Function::select && is_plain_constant(operands[0])) {
    return operands[operands[0].scalar->bits != 0 ? 1 : 2];
  }
  try {
    if (!std::ranges::all_of(operands, is_plain_constant)) return Derivation(operand, result).run(function, operands);
    std::vector<Scalar> scalars;
    for (const KnownElement& element : operands) scalars.push_back(*element.scalar);
    return {.scalar = compute(function, result, scalars)};
  } catch (const Error&) {
    // What overflows or divides by zero is left to the run, which wraps or reports it.
    return {};
  }
}

}  // namespace tenon
