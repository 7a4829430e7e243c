#include "ir/size.h"

#include <gtest/gtest.h>

#include <limits>

#include "common/random.h"
#include "ir/variables.h"
#include "support/error.h"

namespace tenon::test {
namespace {

/// A size, and what plain arithmetic gives for it in each of several worlds. A world has no value where the
/// expression breaks a rule there, such as by dividing by a symbolic size that is not positive.
struct Expression {
  Size size;
  std::string text;
  std::vector<std::optional<int64_t>> values;
};

class Expressions {
 public:
  explicit Expressions(uint64_t seed) : random_(seed) {
    const Size n = Size::symbol("N");
    const Size m = Size::symbol("M");
    const std::vector<Size> extents = {2, 3, 4, 12, n, m, n * m, 4 * n, n + 1, n - m};
    variables_ = {n, m};
    if (!random_.one_in(3)) {
      for (const char* name : {"i", "j"}) variables_.push_back(Size::index(name, random_.pick(extents)));
    }
    while (worlds_.size() < 40) {
      SymbolValues world = {{"N", random_.below(random_.pick({3, 14}))}, {"M", random_.below(random_.pick({3, 14}))}};
      for (const Size& variable : std::span(variables_).subspan(2)) {
        const int64_t extent = value_of(variable.atom()->operands[0], world);
        if (extent > 0) world[variable.atom()->name] = random_.one_in(3) ? extent - 1 : random_.below(extent);
      }
      if (world.size() == variables_.size()) worlds_.push_back(world);
    }
  }

  const std::vector<SymbolValues>& worlds() const { return worlds_; }

  Expression make(int depth) {
    if (!made_.empty() && random_.one_in(5)) return random_.pick(made_);
    if (depth == 0) return leaf(random_.one_in(3) ? Size(random_.between(-4, 12)) : random_.pick(variables_));
    Expression a = make(depth - 1);
    const Expression b = make(random_.below(depth));
    const Expression result = combine(a, b);
    const auto is_small = [](std::optional<int64_t> value) { return std::abs(value.value_or(0)) < 10000; };
    if (!std::ranges::all_of(result.values, is_small) || result.size.terms().size() > 12) return a;
    return made_.emplace_back(result);
  }

 private:
  using Maybe = std::optional<int64_t>;

  Expression leaf(const Size& size) const {
    Expression result{size, to_string(size)};
    if (size.atom() != nullptr && size.atom()->kind == Atom::Kind::index) {
      result.text += "<" + to_string(size.atom()->operands[0]) + ">";
    }
    for (const SymbolValues& world : worlds_) result.values.emplace_back(value_of(size, world));
    return result;
  }

  Expression combine(const Expression& a, const Expression& b) {
    const auto apply = [&](const char* name, const Size& size, auto plain) {
      Expression result{size, fmt::format("{}({}, {})", name, a.text, b.text)};
      for (size_t world = 0; world < worlds_.size(); ++world) {
        const Maybe x = a.values[world];
        const Maybe y = b.values[world];
        result.values.push_back(x && y ? Maybe(plain(*x, *y)) : std::nullopt);
      }
      return result;
    };
    const auto dividing = [&](auto plain) {
      return [&b, plain](int64_t x, int64_t y) { return y > 0 || b.size.constant() ? Maybe(plain(x, y)) : Maybe(); };
    };
    switch (random_.below(b.size == 0 ? 7 : 11)) {
      case 0:
      case 1: return apply("add", a.size + b.size, std::plus());
      case 2: return apply("subtract", a.size - b.size, std::minus());
      case 3: return apply("multiply", a.size * b.size, std::multiplies());
      case 4: return apply("min", min(a.size, b.size), std::ranges::min);
      case 5: return apply("max", max(a.size, b.size), std::ranges::max);
      case 6:
        return apply("broadcast", broadcast_size(a.size, b.size), [](int64_t x, int64_t y) {
          return x >= 0 && y >= 0 && (x == y || x == 1 || y == 1) ? Maybe(x == 1 ? y : x) : Maybe();
        });
      case 7:
      case 8: return apply("div", floor_div(a.size, b.size), dividing(floor_quotient));
      case 9:
        return apply("ceil_div", ceil_div(a.size, b.size),
                     [](int64_t x, int64_t y) { return y > 0 ? Maybe(-floor_quotient(-x, y)) : Maybe(); });
      default:
        return apply("mod", mod(a.size, b.size),
                     dividing([](int64_t x, int64_t y) { return x - y * floor_quotient(x, y); }));
    }
  }

  Random random_;
  std::vector<Size> variables_;
  std::vector<SymbolValues> worlds_;
  std::vector<Expression> made_;
};

TEST(SizeProperties, SimplifyingAndSubstitutingKeepTheValue) {
  for (const int64_t seed : seeds(1000)) {
    Expressions expressions(seed);
    const Expression expression = expressions.make(4);
    SCOPED_TRACE(fmt::format("seed {}: {} became {}", seed, expression.text, to_string(expression.size)));
    for (size_t which = 0; which < expression.values.size(); ++which) {
      const std::optional<int64_t> wanted = expression.values[which];
      if (!wanted) continue;
      const SymbolValues& world = expressions.worlds()[which];
      SCOPED_TRACE(testing::PrintToString(world));
      ASSERT_EQ(value_of(expression.size, world), *wanted);
      if (which % 8 != 0) continue;
      Size size = expression.size;
      for (const auto& [name, value] : world) {
        size = substitute(
            size, [&](const Atom& atom) { return atom.name == name ? std::optional<Size>(value) : std::nullopt; });
        ASSERT_EQ(value_of(size, world), *wanted) << "after " << name << ": " << to_string(size);
      }
      ASSERT_EQ(size.constant(), wanted);
    }
  }
}

TEST(SizeProperties, WhatIsProvedIsTrue) {
  int proofs = 0;
  for (const int64_t seed : seeds(1000)) {
    Expressions expressions(seed);
    const Expression a = expressions.make(3);
    const Expression b = expressions.make(2);
    SCOPED_TRACE(fmt::format("seed {}: {} and {}", seed, a.text, b.text));
    const Truth ordered = at_most(a.size, b.size);
    const Truth same = equal(a.size, b.size);
    const bool nonnegative = is_nonnegative(a.size);
    proofs += ordered != Truth::unknown;
    for (size_t which = 0; which < a.values.size(); ++which) {
      const std::optional<int64_t> x = a.values[which];
      const std::optional<int64_t> y = b.values[which];
      if (!x || !y) continue;
      SCOPED_TRACE(testing::PrintToString(expressions.worlds()[which]));
      ASSERT_NE(ordered, *x <= *y ? Truth::no : Truth::yes);
      ASSERT_NE(same, *x == *y ? Truth::no : Truth::yes);
      ASSERT_FALSE(nonnegative && *x < 0);
    }
  }
  EXPECT_GE(proofs, seeds(1000).size() / 5);
}

class Sizes : public testing::Test {
 protected:
  const Size n = Size::symbol("N");
  const Size m = Size::symbol("M");
};

TEST_F(Sizes, AreCanonical) {
  EXPECT_EQ((n + m) * (n - m), n * n - m * m);
  EXPECT_EQ(n + 3 - n, 3);
  EXPECT_EQ(min(n, m), min(m, n));
  EXPECT_EQ(broadcast_size(n, broadcast_size(m, n)), broadcast_size(m, n));
  EXPECT_NE(min(n, m), max(n, m));
}

TEST_F(Sizes, DivideWhereTheyCan) {
  EXPECT_EQ(floor_div(6 * n * m + 2, 3), 2 * n * m);
  EXPECT_EQ(floor_div(n * m, m), n);
  EXPECT_EQ(floor_div((n + 1) * m, n + 1), m);
  EXPECT_EQ(floor_div(floor_div(n, 2), 3), floor_div(n, 6));
  EXPECT_EQ(mod(4 * n + Size::index("i", 4), 4), Size::index("i", 4));
  EXPECT_EQ(floor_div(-7, 2), -4);
  EXPECT_EQ(floor_div(7, -2), -4);
}

TEST_F(Sizes, ProveWhatKernelsRelyOn) {
  EXPECT_EQ(at_most(Size::index("i", n) * m + Size::index("j", m) + 1, n * m), Truth::yes);
  EXPECT_EQ(at_most(n, round_up(n, 16)), Truth::yes);
  EXPECT_EQ(at_most(mod(n, 16), 15), Truth::yes);
  EXPECT_EQ(at_most(min(n, 512), 512), Truth::yes);
  EXPECT_EQ(at_most(n + 1, n), Truth::no);
  EXPECT_EQ(equal(n + 2, 1), Truth::no);
  EXPECT_EQ(at_most(n, m), Truth::unknown);
}

TEST_F(Sizes, CountADivisorThatTurnsOutZeroAsOne) {
  EXPECT_EQ(substitute(floor_div(n, m), SymbolValues{{"N", 5}, {"M", 0}}), 5);
}

TEST_F(Sizes, RefuseOverflowAndEndlessNesting) {
  constexpr int64_t kLeast = std::numeric_limits<int64_t>::min();
  constexpr int64_t kMost = std::numeric_limits<int64_t>::max();
  EXPECT_THROW(Size(kMost) + 1, Error);
  EXPECT_THROW(n * kMost * 2, Error);
  EXPECT_THROW(floor_div(kLeast, -1), Error);
  EXPECT_THROW(floor_div(n, 0), Error);
  EXPECT_EQ(min(n, kMost), n);
  EXPECT_EQ(max(n, kLeast), n);
  const auto nest = [&] {
    Size size = n;
    for (int level = 0; level < 1000; ++level) size = floor_div(size * 3 + m, 2) * m;
  };
  EXPECT_THROW(nest(), Error);
}

TEST_F(Sizes, PrintAsFormulas) {
  EXPECT_EQ(to_string(2 * n + 1), "2 * N + 1");
  EXPECT_EQ(to_string(-n * m - 3), "-M * N - 3");
  EXPECT_EQ(to_string(n - n), "0");
  EXPECT_EQ(to_string(min(floor_div(n, 2), 7)), "min(div(N, 2), 7)");
}

}  // namespace
}  // namespace tenon::test
