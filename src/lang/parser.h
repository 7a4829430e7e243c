// Turning tokens into a syntax tree. After an error the parser goes on at the next statement.
#pragma once

#include <functional>

#include "lang/diagnostics.h"
#include "lang/syntax.h"

namespace tenon::lang {

/// The tree of `file`, whose syntax errors go to `diagnostics`.
Syntax parse(const SourceFile& file, Diagnostics& diagnostics);

/// A recursive descent whose depth is bounded. A rule that cannot go on throws a `Diagnostic`.
class Parser {
 public:
  Parser(const SourceFile& file, Diagnostics& diagnostics);
  Syntax parse_file() &&;

 private:
  // Tokens and recovery, in parser.cpp.
  const Token& peek(int ahead = 0) const;
  Span previous() const { return syntax_.tokens.list[position_ - 1].span; }
  /// Whether the statement's line has ended, with no bracket open.
  bool at_line_end() const;
  bool at(std::string_view spelling) const { return !at_line_end() && peek().is(spelling); }
  const Token& advance();
  bool accept(std::string_view spelling);
  void require(std::string_view spelling);
  Diagnostic expected(std::string_view what) const;
  Name parse_name(std::string_view what);
  Name parse_string(std::string_view what);
  /// Parses items separated by commas between the `(` or `[` at hand and its partner.
  void parse_bracketed(const std::function<void()>& parse_item);
  /// Parses the lines between the `{` at hand and its partner, and says whether the partner is there.
  bool parse_braced(const std::function<void()>& parse_line);
  /// Runs `rule`, which takes a line. If that fails, reports why, skips the line and gives false.
  bool attempt(const std::function<void()>& rule);
  void skip_line(int32_t start);
  void require_line_end();

  // Declarations and statements, in parse_declarations.cpp.
  void parse_declaration();
  void parse_definition(Declaration& declaration);
  void parse_callable(Declaration& declaration);
  void parse_effects(Declaration& declaration);
  std::vector<Variable> parse_variables(std::string_view what);
  void parse_section();
  BlockId parse_block();
  void add_statement(Block& block);
  Statement parse_statement();
  std::vector<Name> parse_hints();
  bool at_assignment() const;
  Statement guess_statement(int32_t start);

  // Expressions, in parse_expressions.cpp.
  ExpressionId add(Expression expression);
  ExpressionId parse_values();
  ExpressionId parse_expression(int least_precedence = 0);
  ExpressionId parse_prefixed();
  ExpressionId parse_postfixed();
  ExpressionId parse_primary();
  ExpressionId parse_number();
  ExpressionId parse_list();
  ExpressionId parse_branch();
  ExpressionId parse_call(ExpressionId callee);
  ExpressionId parse_subscript();

  Syntax syntax_;
  Diagnostics& diagnostics_;
  int32_t position_ = 0;
  int32_t line_start_ = 0;  ///< The token that opens the statement, which may start a line without ending one.
  bool in_brackets_ = false;
  int depth_ = 0;
  int functions_ = 0;
};

}  // namespace tenon::lang
