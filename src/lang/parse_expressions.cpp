// The grammar of expressions.
#include <charconv>

#include "lang/limits.h"
#include "lang/parser.h"

namespace tenon::lang {
namespace {

using Kind = Expression::Kind;

enum Precedence : uint8_t { kNone, kOr, kAnd, kNot, kComparison, kSum, kProduct, kSign, kPower };

Precedence precedence_of(const Token& token) {
  constexpr std::pair<std::string_view, Precedence> kOperators[] = {
      {"+", kSum},         {"-", kSum},         {"*", kProduct},    {"/", kProduct},
      {"//", kProduct},    {"%", kProduct},     {"@", kProduct},    {"^", kPower},
      {"==", kComparison}, {"!=", kComparison}, {"<", kComparison}, {">", kComparison},
      {"<=", kComparison}, {">=", kComparison}, {"and", kAnd},      {"or", kOr}};
  for (const auto& [spelling, precedence] : kOperators) {
    if (token.is(spelling)) return precedence;
  }
  return kNone;
}

/// The least precedence in the right operand of an operator. Only `^` groups to the right.
int right_operand_of(Precedence precedence) {
  if (precedence == kPower) return kSign;
  return precedence + (precedence == kAnd || precedence == kProduct ? 2 : 1);
}

}  // namespace

ExpressionId Parser::add(Expression expression) {
  syntax_.expressions.push_back(std::move(expression));
  return {static_cast<int32_t>(syntax_.expressions.size()) - 1};
}

/// One expression, or several that make a list without brackets.
ExpressionId Parser::parse_values() {
  std::vector<ExpressionId> values = {parse_expression()};
  while (accept(",")) values.push_back(parse_expression());
  if (values.size() == 1) return values[0];
  const Span span = syntax_[values[0]].span.through(previous());
  return add({.kind = Kind::list, .span = span, .focus = span, .parts = std::move(values)});
}

ExpressionId Parser::parse_expression(int least_precedence) {
  // An operand on the right of a sum or a product nests only as deep as there are precedences, so it does not count.
  const int nests = least_precedence == kNone || least_precedence == kNot || least_precedence == kSign ? 1 : 0;
  if (depth_ > kMaxDepth) diagnostics_.stop(error_at(previous(), "this is nested more than {} deep", kMaxDepth));
  depth_ += nests;
  const Span start = peek().span;
  ExpressionId left = parse_prefixed();
  Precedence last = kNone;
  while (!at_line_end()) {
    const Precedence precedence = precedence_of(peek());
    if (precedence == kNone || precedence < least_precedence) break;
    const Token& symbol = advance();
    if (precedence == kComparison && last == kComparison) {
      throw error_at(symbol.span, "comparisons cannot be chained").detail("join them with 'and'");
    }
    last = precedence;
    const ExpressionId right = parse_expression(right_operand_of(precedence));
    left = add({Kind::operation, start.through(previous()), symbol.span, std::string(symbol.text()), {left, right}});
  }
  depth_ -= nests;
  return left;
}

ExpressionId Parser::parse_prefixed() {
  if (!at("-") && !at("not")) return parse_postfixed();
  const Token& symbol = advance();
  const ExpressionId operand = parse_expression(symbol.is("-") ? kSign : kNot);
  return add(
      {Kind::operation, symbol.span.through(previous()), symbol.span, symbol.is("-") ? "negate" : "not", {operand}});
}

ExpressionId Parser::parse_postfixed() {
  const Span start = peek().span;
  ExpressionId value = parse_primary();
  while (true) {
    if (at("(")) {
      value = parse_call(value);
    } else if (at("[")) {
      Expression index{.kind = Kind::index, .focus = peek().span, .parts = {value}};
      parse_bracketed([&] { index.parts.push_back(parse_subscript()); });
      index.span = start.through(previous());
      value = add(std::move(index));
    } else if (accept(".")) {
      Name member = parse_name("a name");
      value = add({Kind::member, start.through(member.span), member.span, std::move(member.text), {value}});
    } else {
      return value;
    }
  }
}

ExpressionId Parser::parse_primary() {
  if (at_line_end()) throw expected("a value");
  if (peek().kind == TokenKind::number) return parse_number();
  if (at("(") || at("[")) return parse_list();
  if (at("if")) return parse_branch();
  const Kind kind = peek().kind == TokenKind::string ? Kind::string : Kind::name;
  Name word = kind == Kind::string ? parse_string("a value") : parse_name("a value");
  return add({kind, word.span, word.span, std::move(word.text)});
}

ExpressionId Parser::parse_number() {
  const Span span = advance().span;
  std::string digits(span.text());
  std::erase(digits, '_');
  const bool is_integer = digits.find_first_not_of("0123456789") == std::string::npos;
  Expression literal{is_integer ? Kind::integer : Kind::number, span, span};
  const char* end = digits.data() + digits.size();
  const std::from_chars_result result = is_integer ? std::from_chars(digits.data(), end, literal.integer)
                                                   : std::from_chars(digits.data(), end, literal.number);
  if (result.ptr != end) throw error_at(span, "this is not a number");
  if (result.ec != std::errc()) throw error_at(span, "this number does not fit in 64 bits");
  return add(std::move(literal));
}

/// Round brackets make a list only if they hold a comma or nothing.
ExpressionId Parser::parse_list() {
  const Token& opener = peek();
  Expression list{.kind = Kind::list, .focus = opener.span};
  bool has_comma = false;
  parse_bracketed([&] {
    list.parts.push_back(parse_expression());
    has_comma |= at(",");
  });
  if (opener.is("(") && list.parts.size() == 1 && !has_comma) {
    syntax_.expressions[list.parts[0].index].span = opener.span.through(previous());
    return list.parts[0];
  }
  list.span = opener.span.through(previous());
  return add(std::move(list));
}

ExpressionId Parser::parse_branch() {
  Expression branch{.kind = Kind::branch, .focus = advance().span};
  branch.parts = {parse_expression()};
  branch.then = parse_block();
  if (peek().is("else")) {
    advance();
    if (peek().is("if")) {
      const Span focus = peek().span;
      syntax_.blocks.push_back({{Statement{.focus = focus, .value = parse_expression()}}});
      branch.otherwise = {static_cast<int32_t>(syntax_.blocks.size()) - 1};
    } else {
      branch.otherwise = parse_block();
    }
  }
  branch.span = branch.focus.through(previous());
  return add(std::move(branch));
}

ExpressionId Parser::parse_call(ExpressionId callee) {
  Expression call{.kind = Kind::call, .span = syntax_[callee].span, .focus = syntax_[callee].span, .parts = {callee}};
  if (syntax_[callee].kind != Kind::name && syntax_[callee].kind != Kind::member) {
    throw error_at(peek().span, "only a function can be called").mark(call.span);
  }
  parse_bracketed([&] {
    if (peek().kind == TokenKind::word && peek(1).is("=")) {
      Name name = parse_name("a parameter's name");
      advance();
      const ExpressionId value = parse_expression();
      call.parts.push_back(add({Kind::named, name.span.through(previous()), name.span, std::move(name.text), {value}}));
      return;
    }
    const bool follows_named = syntax_[call.parts.back()].kind == Kind::named;
    call.parts.push_back(parse_expression());
    if (follows_named) throw error_at(syntax_[call.parts.back()].span, "an argument after a named one needs a name");
  });
  call.span = call.span.through(previous());
  return add(std::move(call));
}

ExpressionId Parser::parse_subscript() {
  const Span start = peek().span;
  if (accept("..") || accept("...")) return add({Kind::ellipsis, start, start});
  if (accept("?")) return add({Kind::any_size, start, start});
  const auto parse_bound = [&] {
    return at(":") || at(",") || at("]") ? add({Kind::omitted, start, start}) : parse_expression();
  };
  std::vector<ExpressionId> bounds = {at(":") ? parse_bound() : parse_expression()};
  if (!accept(":")) return bounds[0];
  bounds.push_back(parse_bound());
  bounds.push_back(accept(":") ? parse_bound() : add({Kind::omitted, start, start}));
  const Span span = start.through(previous());
  return add({.kind = Kind::slice, .span = span, .focus = span, .parts = std::move(bounds)});
}

}  // namespace tenon::lang
