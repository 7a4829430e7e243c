#include "ops/expr.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <optional>
#include <sstream>
#include <utility>

#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/reduction.h"
#include "support/error.h"
#include "support/text.h"

namespace tenon {
namespace {

constexpr std::string_view kInputNames = "xabcdefghijklmnopqrstuv";
static_assert(kInputNames.size() == kMostExprInputs);

constexpr int kDeepestNesting = 200;
constexpr size_t kLongestFormula = 1'000'000;
/// A message quotes this many characters on each side of the fault.
constexpr size_t kQuoted = 250;
/// Whole powers up to this one are multiplied out.
constexpr int kLargestProduct = 16;

using Values = std::vector<Value>;

Value larger(Operand a, Operand b) { return where(a >= b, a, b); }
Value smaller(Operand a, Operand b) { return where(a <= b, a, b); }

Value over_row(Function function, Value x) {
  return x.rank() == 0 ? x : broadcast_to(reduce(function, x, {.keep = true}), x.shape());
}

Value row_mean(Value x) {
  return x.rank() == 0 ? x : over_row(Function::add, x) / cast(size_value(*x.graph, x.size(-1)), DType::f32);
}

/// The number that `x` was written as, if any.
std::optional<double> literal_of(Value x) {
  return x.node().op == Op::fill ? std::optional(x.node().scalar.to_double()) : std::nullopt;
}

Value repeated_product(Value x, int count) {
  if (count == 1) return x;
  const Value half = repeated_product(x, count / 2);
  return count % 2 == 0 ? half * half : half * half * x;
}

/// A power is one primitive, so a product of more than two factors is taken in f64 and rounded once.
Value raise(Value base, Value exponent) {
  const double number = literal_of(exponent).value_or(0);
  if (number == 0 || number != std::trunc(number) || std::abs(number) > kLargestProduct) return pow(base, exponent);
  const auto count = static_cast<int>(std::abs(number));
  const Value product = repeated_product(number >= -1 && number <= 2 ? base : cast(base, DType::f64), count);
  return cast(number > 0 ? product : 1 / product, DType::f32);
}

struct Builtin {
  std::string_view name;
  size_t arity;
  Value (*apply)(const Values&);
};

constexpr Builtin kBuiltins[] = {
    {"exp", 1, [](const Values& v) { return exp(v[0]); }},
    {"log", 1, [](const Values& v) { return log(v[0]); }},
    {"sqrt", 1, [](const Values& v) { return sqrt(v[0]); }},
    {"tanh", 1, [](const Values& v) { return tanh(v[0]); }},
    {"sigmoid", 1, [](const Values& v) { return 1 / (1 + exp(-v[0])); }},
    {"erf", 1, [](const Values& v) { return erf(v[0]); }},
    {"abs", 1, [](const Values& v) { return abs(v[0]); }},
    {"relu", 1, [](const Values& v) { return larger(0, v[0]); }},
    {"max", 2, [](const Values& v) { return larger(v[0], v[1]); }},
    {"min", 2, [](const Values& v) { return smaller(v[0], v[1]); }},
    {"where", 3, [](const Values& v) { return where(v[0] > 0, v[1], v[2]); }},
    {"rowsum", 1, [](const Values& v) { return over_row(Function::add, v[0]); }},
    {"rowmean", 1, [](const Values& v) { return row_mean(v[0]); }},
    {"rowmax", 1, [](const Values& v) { return over_row(Function::max, v[0]); }},
};

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }
bool is_blank(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }
bool continues_character(char c) { return (static_cast<unsigned char>(c) & 0xC0U) == 0x80U; }

/// Builds nodes as it reads. Runs of operators are loops, and only nesting recurses.
class FormulaParser {
 public:
  FormulaParser(std::string_view text, Values inputs) : text_(text), inputs_(std::move(inputs)) {}

  Value run() {
    const Value result = terms();
    if (at_ < text_.size()) reject(at_, peek() == ')' ? "unmatched ')'" : "expected an operator");
    return result;
  }

 private:
  Value terms() {
    Value result = factors();
    while (true) {
      if (accept('+')) {
        result = result + factors();
      } else if (accept('-')) {
        result = result - factors();
      } else {
        return result;
      }
    }
  }

  Value factors() {
    Value result = signed_power();
    while (true) {
      if (accept('*')) {
        result = result * signed_power();
      } else if (accept('/')) {
        result = result / signed_power();
      } else {
        return result;
      }
    }
  }

  Value signed_power() {
    if (accept('-')) {
      const Value x = nested(&FormulaParser::signed_power);
      const std::optional<double> number = literal_of(x);
      return number ? fill_like(x, -*number) : -x;
    }
    const Value base = operand();
    return accept('^') ? raise(base, nested(&FormulaParser::signed_power)) : base;
  }

  Value operand() {
    if (accept('(')) {
      const Value inside = nested(&FormulaParser::terms);
      if (!accept(')')) reject(at_, "expected ')'");
      return inside;
    }
    if (is_digit(peek()) || (peek() == '.' && is_digit(peek(1)))) return number();
    if (!is_letter(peek())) reject(at_, "expected an operand");
    const size_t start = at_;
    while (is_letter(peek()) || is_digit(peek())) ++at_;
    return named(text_.substr(start, at_ - start), start);
  }

  Value number() {
    const size_t start = at_;
    skip(is_digit);
    if (peek() == '.') ++at_;
    skip(is_digit);
    if (peek() == 'e' || peek() == 'E') {
      at_ += peek(1) == '+' || peek(1) == '-' ? 2 : 1;
      if (!is_digit(peek())) reject(at_, "expected the digits of an exponent");
      skip(is_digit);
    }
    // Read straight as f32: by way of f64 it would round twice.
    std::istringstream stream{std::string(text_.substr(start, at_ - start))};
    stream.imbue(std::locale::classic());
    float value = 0;
    if (!(stream >> value)) reject(start, "a number too large to be a finite f32");
    return fill_like(inputs_[0], value);
  }

  Value named(std::string_view name, size_t start) {
    if (name == "pi") return fill_like(inputs_[0], std::numbers::pi_v<float>);
    if (const size_t position = kInputNames.find(name); name.size() == 1 && position != std::string_view::npos) {
      if (position < inputs_.size()) return inputs_[position];
      reject(start, fmt::format("no input '{}'", name),
             "; the inputs given are " + join(kInputNames.substr(0, inputs_.size()), ", ", [](char c) { return c; }));
    }
    const Builtin* builtin = std::ranges::find(kBuiltins, name, &Builtin::name);
    if (builtin != std::end(kBuiltins)) return call(*builtin, start);
    name = name.substr(0, kQuoted);
    if (!accept('(')) reject(start, fmt::format("unknown name '{}'", name), "; the names are x, a to v, and pi");
    reject(start, fmt::format("unknown function '{}'", name),
           "; the functions are " + join(kBuiltins, ", ", [](const Builtin& known) { return known.name; }));
  }

  Value call(const Builtin& builtin, size_t start) {
    if (!accept('(')) reject(at_, fmt::format("expected '(' after {}", builtin.name));
    Values arguments = {nested(&FormulaParser::terms)};
    while (accept(',')) arguments.push_back(nested(&FormulaParser::terms));
    if (!accept(')')) reject(at_, arguments.size() < builtin.arity ? "expected ','" : "expected ')'");
    if (arguments.size() != builtin.arity) {
      reject(start, fmt::format("{} takes {} argument{} but gets {}", builtin.name, builtin.arity,
                                builtin.arity == 1 ? "" : "s", arguments.size()));
    }
    return builtin.apply(arguments);
  }

  /// Reads by `rule` inside the mark that was just accepted.
  Value nested(Value (FormulaParser::*rule)()) {
    if (++depth_ > kDeepestNesting) reject(at_ - 1, fmt::format("nesting deeper than {}", kDeepestNesting));
    const Value result = (this->*rule)();
    --depth_;
    return result;
  }

  char peek(size_t ahead = 0) const { return at_ + ahead < text_.size() ? text_[at_ + ahead] : '\0'; }

  void skip(bool (*belongs)(char)) {
    while (belongs(peek())) ++at_;
  }

  /// Moves past blanks, and past `mark` if it comes next.
  bool accept(char mark) {
    skip(is_blank);
    if (peek() != mark) return false;
    ++at_;
    return true;
  }

  /// All that comes before a fault is ASCII, so its byte is its column.
  [[noreturn]] void reject(size_t at, std::string_view what, std::string_view hint = "") const {
    const size_t first = at - std::min(at, kQuoted);
    size_t end = std::min(at + kQuoted, text_.size());
    while (end > at && end < text_.size() && continues_character(text_[end])) --end;
    std::string quoted(text_.substr(first, end - first));
    std::ranges::replace_if(quoted, [](unsigned char c) { return c < ' '; }, ' ');
    fail("expr: {} at column {} in \"{}{}{}\"{}", what, at + 1, first > 0 ? "..." : "", quoted,
         end < text_.size() ? "..." : "", hint);
  }

  std::string_view text_;
  Values inputs_;
  size_t at_ = 0;
  int depth_ = 0;
};

/// Marks a graph's new nodes as strict while it lives.
class StrictScope {
 public:
  explicit StrictScope(Graph& graph) : graph_(graph), before_(std::exchange(graph.current_strict, true)) {}
  StrictScope(const StrictScope&) = delete;
  StrictScope& operator=(const StrictScope&) = delete;
  ~StrictScope() { graph_.current_strict = before_; }

 private:
  Graph& graph_;
  bool before_;
};

Values of_one_shape(Values inputs) {
  const Value x = inputs[0];
  for (size_t position = 0; position < inputs.size(); ++position) {
    Value& given = inputs[position];
    const std::string name = expr_input_name(position);
    if (given.dtype() != DType::f32) fail("expr: inputs must be f32, but {} is {}", name, to_string(given.type()));
    const auto may_agree = [](const Size& a, const Size& b) { return equal(a, b) != Truth::no; };
    if (!std::ranges::equal(given.shape(), x.shape(), may_agree)) {
      fail("expr: inputs must have one shape, but x is {} and {} is {}", to_string(x.type()), name,
           to_string(given.type()));
    }
    for (int axis = 0; axis < x.rank(); ++axis) {
      given = with_size(
          given, axis, x.size(axis),
          fmt::format("expr: inputs must have one shape, but axis {} is {{1}} in x and {{0}} in {}", axis, name));
    }
  }
  return inputs;
}

}  // namespace

std::string expr_input_name(size_t position) {
  if (position >= kMostExprInputs) fail("expr: a formula takes at most {} inputs, named x and a to v", kMostExprInputs);
  return {kInputNames[position]};
}

Value expr(std::string_view formula, const std::vector<Value>& inputs) {
  if (inputs.empty()) fail("expr: a formula needs at least the input x, which gives the result its shape");
  if (formula.size() > kLongestFormula)
    fail("expr: the formula has {} characters, and the limit is {}", formula.size(), kLongestFormula);
  const Values agreed = of_one_shape(inputs);
  const StrictScope strict(*inputs[0].graph);
  return FormulaParser(formula, agreed).run();
}

}  // namespace tenon
