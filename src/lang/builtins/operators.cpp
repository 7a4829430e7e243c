// Arithmetic, comparisons and logic. On ints they are exact and work on formulas of sizes too.
#include <algorithm>

#include "lang/builtins/operands.h"
#include "ops/elementwise.h"
#include "ops/numeric.h"
#include "support/error.h"

namespace tenon::lang {
namespace {

/// The most run-time sizes that one int may be a product of.
constexpr size_t kMaxDegree = 64;

bool both_ints(const Call& call) { return call["a"].is<Size>() && call["b"].is<Size>(); }
bool both_lists(const Call& call) { return call["a"].is<List>() && call["b"].is<List>(); }

Object binary(const Call& call, Promotion promotion, Value (*formula)(Value, Value)) {
  return elementwise(call, call.given({"a", "b"}), promotion, [&](auto x) { return formula(x[0], x[1]); });
}

Size times(const Size& left, const Size& right) {
  Size result = left * right;
  for (const Term& term : result.terms()) {
    if (term.factors.size() > kMaxDegree) fail("an int may be a product of at most {} sizes", kMaxDegree);
  }
  return result;
}

Object add(const Call& call) {
  if (both_ints(call)) return call.size("a") + call.size("b");
  if (!both_lists(call)) return binary(call, Promotion::none, [](Value a, Value b) { return a + b; });
  std::vector<Object> items = call["a"].get<List>()->items();
  const std::vector<Object>& more = call["b"].get<List>()->items();
  items.insert(items.end(), more.begin(), more.end());
  return List(std::move(items));
}

Object subtract(const Call& call) {
  if (both_ints(call)) return call.size("a") - call.size("b");
  return binary(call, Promotion::none, [](Value a, Value b) { return a - b; });
}

Object multiply(const Call& call) {
  if (both_ints(call)) return times(call.size("a"), call.size("b"));
  return binary(call, Promotion::none, [](Value a, Value b) { return a * b; });
}

/// Refuses a compile-time division by zero, which is never meant. A tensor of floats gives infinities.
void check_divisor(const Call& call) {
  const Value* tensor = call["a"].get<Value>();
  const bool is_ieee = tensor != nullptr && (is_float(part_type(tensor->dtype())) || call.name() == "divide");
  if (call["b"].number() == 0.0 && !is_ieee) fail("division by zero");
}

Object divide(const Call& call) {
  check_divisor(call);
  return binary(call, Promotion::to_float, [](Value a, Value b) { return a / b; });
}

/// `//` or `%`.
Object divide_whole(const Call& call, Size (*of_sizes)(const Size&, const Size&), Value (*of_tensors)(Value, Value)) {
  check_divisor(call);
  if (!both_ints(call)) return binary(call, Promotion::none, of_tensors);
  const Size divisor = call.size("b");
  if (!divisor.constant() && !is_nonnegative(divisor)) {
    call.graph().require({1, Relation::at_most, divisor, "a divisor that rests on sizes must be positive, but is {1}"});
  }
  return of_sizes(call.size("a"), divisor);
}

Object raise(const Call& call) {
  const std::optional<int64_t> exponent = call["b"].integer();
  if (both_ints(call) && exponent >= 0) {
    Size result = 1;
    Size square = call.size("a");
    for (int64_t rest = *exponent; rest > 0; rest /= 2) {
      if (rest % 2 == 1) result = times(result, square);
      if (rest > 1) square = times(square, square);
    }
    return result;
  }
  const Promotion promotion = exponent && *exponent < 0 ? Promotion::to_float : Promotion::none;
  return elementwise(call, call.given({"a", "b"}), promotion,
                     [&](auto x) { return power(x[0], x[1], call["b"].number()); });
}

Object negate(const Call& call) {
  if (call["x"].is<Size>()) return -call.size("x");
  return elementwise(call, call.arguments(), Promotion::none, [](auto x) { return -x[0]; });
}

/// 1 where `left` <= `right`, else 0.
Size truth_of_at_most(const Size& left, const Size& right) { return min(max(right - left + 1, 0), 1); }

Object condition(const Size& truth, std::vector<Requirement> parts = {}) {
  return truth.constant() ? Object(truth == 1) : Condition{truth, std::move(parts)};
}

Object compare_sizes(const Size& left, Relation relation, const Size& right) {
  const bool is_order = relation == Relation::at_most;
  const Requirement part{left, relation, right, is_order ? "{0} is more than {1}" : "{0} is not {1}"};
  if (const Truth known = holds(part); known != Truth::unknown) return known == Truth::yes;
  const Size truth = truth_of_at_most(left, right);
  return condition(is_order ? truth : min(truth, truth_of_at_most(right, left)), {part});
}

/// Whether the operand in the slot `low` is less than, or at most, that in `high`.
Object order(const Call& call, std::string_view low, std::string_view high, Function function) {
  if (both_ints(call)) {
    const Size bound = function == Function::less ? call.size(high) - 1 : call.size(high);
    return compare_sizes(call.size(low), Relation::at_most, bound);
  }
  const size_t first = low == "a" ? 0 : 1;
  return elementwise(call, call.arguments(), Promotion::none,
                     [&](auto x) { return map(function, {x[first], x[1 - first]}); });
}

Size truth_of(const Object& object) {
  return object.is<bool>() ? Size(*object.get<bool>() ? 1 : 0) : object.get<Condition>()->truth;
}

bool is_decided_by_sizes(const Object& object) { return object.is<bool>() || object.is<Condition>(); }

Object conjunction(const Object& left, const Object& right) {
  if (left.is<bool>()) return *left.get<bool>() ? right : left;
  if (right.is<bool>()) return *right.get<bool>() ? left : right;
  std::vector<Requirement> parts = left.get<Condition>()->parts;
  const std::vector<Requirement>& more = right.get<Condition>()->parts;
  parts.insert(parts.end(), more.begin(), more.end());
  if (parts.size() == more.size() || more.empty() || parts.size() > kMaxDegree) parts.clear();
  return condition(min(truth_of(left), truth_of(right)), std::move(parts));
}

/// Equality of compile-time values.
Object same(const Object& left, const Object& right) {
  if (left.is<Size>() && right.is<Size>()) return compare_sizes(*left.get<Size>(), Relation::equal, *right.get<Size>());
  if (left.number() && right.number()) return left.number() == right.number();
  if (left.is<None>() || right.is<None>()) return left.index() == right.index();
  if (left.index() != right.index() || left.is<Value>() || left.is<Real>() || left.is<Condition>()) {
    fail("cannot compare {} with {}", describe(left), describe(right));
  }
  if (const Callable* function = left.get<Callable>())
    return &function->signature() == &right.get<Callable>()->signature();
  if (!left.is<List>()) return show(left) == show(right);
  const std::vector<Object>& items = left.get<List>()->items();
  const std::vector<Object>& others = right.get<List>()->items();
  Object all = items.size() == others.size();
  for (size_t at = 0; at < items.size() && at < others.size(); ++at)
    all = conjunction(all, same(items[at], others[at]));
  return all;
}

bool is_numeric(const Object& object) { return !object.is<List>() && natural_dtype(object); }

Object equals(const Call& call) {
  if (both_ints(call) || !is_numeric(call["a"]) || !is_numeric(call["b"])) return same(call["a"], call["b"]);
  return binary(call, Promotion::none, [](Value a, Value b) { return is_equal(a, b); });
}

Object invert(const Object& object) {
  return object.is<Value>() ? ~*object.get<Value>() : condition(1 - truth_of(object));
}

void require_bools(const Call& call) {
  for (const Argument& operand : call.arguments()) {
    if (!is_numeric(operand.value) || natural_dtype(operand.value) != DType::boolean)
      throw call.mismatch(operand, "a bool");
  }
}

Object logical_and(const Call& call) {
  require_bools(call);
  if (is_decided_by_sizes(call["a"]) && is_decided_by_sizes(call["b"])) return conjunction(call["a"], call["b"]);
  return binary(call, Promotion::none, [](Value a, Value b) { return a & b; });
}

Object logical_or(const Call& call) {
  require_bools(call);
  if (!is_decided_by_sizes(call["a"]) || !is_decided_by_sizes(call["b"])) {
    return binary(call, Promotion::none, [](Value a, Value b) { return a | b; });
  }
  if (call["a"].is<bool>() && !*call["a"].get<bool>()) return call["b"];
  return condition(max(truth_of(call["a"]), truth_of(call["b"])));
}

Object logical_not(const Call& call) {
  require_bools(call);
  return invert(call["x"]);
}

}  // namespace

std::vector<Builtin> operator_builtins() {
  return {
      {"add", "a b", add, 0, same_type},
      {"subtract", "a b", subtract, 0, same_type},
      {"multiply", "a b", multiply, 0, same_type},
      {"divide", "a b", divide, 0, same_type},
      {"pow", "a b", raise},
      {"'//'", "a b", [](const Call& call) { return divide_whole(call, floor_div, floor_divide); }},
      {"'%'", "a b", [](const Call& call) { return divide_whole(call, mod, modulo); }},
      {"'-'", "x", negate},
      {"'<'", "a b", [](const Call& call) { return order(call, "a", "b", Function::less); }},
      {"'<='", "a b", [](const Call& call) { return order(call, "a", "b", Function::less_equal); }},
      {"'>'", "a b", [](const Call& call) { return order(call, "b", "a", Function::less); }},
      {"'>='", "a b", [](const Call& call) { return order(call, "b", "a", Function::less_equal); }},
      {"'=='", "a b", equals},
      {"'!='", "a b", [](const Call& call) { return invert(equals(call)); }},
      {"'and'", "a b", logical_and},
      {"'or'", "a b", logical_or},
      {"'not'", "x", logical_not},
  };
}

}  // namespace tenon::lang
