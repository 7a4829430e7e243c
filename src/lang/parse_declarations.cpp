// The grammar of declarations and statements.
#include <algorithm>

#include "lang/limits.h"
#include "lang/parser.h"

namespace tenon::lang {
namespace {

const std::vector<std::string_view> kHints = {"recompute", "no_grad", "preserve", "in_place", "hint"};
const std::vector<std::string_view> kOpeners = {"assert", "const",  "export", "extern", "fn",    "frozen",
                                                "graph",  "import", "infer",  "meta",   "param", "rename",
                                                "return", "state",  "train",  "type"};

}  // namespace

void Parser::parse_declaration() {
  if (peek().is("meta") || peek().is("rename") || peek().is("train") || peek().is("infer")) return parse_section();
  const int32_t start = position_;
  Declaration declaration;
  declaration.broken = !attempt([&] {
    declaration.exported = accept("export");
    parse_definition(declaration);
    require_line_end();
  });
  if (declaration.name.text.empty()) {
    syntax_.top.statements.push_back(guess_statement(start));
    syntax_.top.broken = true;
    return;
  }
  if (declaration.is_callable() && ++functions_ > kMaxFunctions) {
    diagnostics_.stop(error_at(declaration.name.span, "a module may have at most {} functions", kMaxFunctions));
  }
  syntax_.declarations.push_back(std::move(declaration));
}

void Parser::parse_definition(Declaration& declaration) {
  using enum Declaration::Kind;
  if (!declaration.exported && accept("import")) {
    declaration.kind = import;
    declaration.path = parse_string("a file name in quotes");
    // Without an alias, the uses most likely go by the file's name.
    const std::string file = declaration.path.text.substr(declaration.path.text.rfind('/') + 1);
    declaration.name = {file.substr(0, file.find('.')), declaration.path.span};
    if (!accept("as")) throw expected("'as' and a name for the module");
    declaration.name = parse_name("a name for the module");
  } else if (accept("const")) {
    declaration.kind = constant;
    declaration.name = parse_name("the constant's name");
    if (accept(":")) declaration.type = parse_postfixed();
    require("=");
    declaration.value = parse_expression();
  } else if (accept("type")) {
    declaration.kind = type;
    declaration.name = parse_name("the type's name");
    require("=");
    declaration.type = parse_postfixed();
  } else {
    declaration.kind = accept("graph") ? graph : accept("extern") ? external : function;
    if (declaration.kind != graph && !accept("fn")) {
      throw expected(declaration.kind == external ? "'fn'" : "'fn', 'graph', 'const' or 'type'");
    }
    parse_callable(declaration);
  }
}

void Parser::parse_callable(Declaration& declaration) {
  const bool is_graph = declaration.kind == Declaration::Kind::graph;
  declaration.name = parse_name(is_graph ? "the graph's name" : "the function's name");
  declaration.parameters = parse_variables(is_graph ? "an input's name" : "a parameter's name");
  declaration.signature = {.name = declaration.name.text, .declared_at = declaration.name.span};
  for (const Variable& parameter : declaration.parameters) {
    declaration.signature.slots.push_back({parameter.name.text, parameter.fallback.valid()});
  }
  if (is_graph) {
    if (!accept("->") || !at("(")) throw expected("named outputs, as in '-> (y: f32[N])'");
    declaration.outputs = parse_variables("an output's name");
  } else if (accept("->")) {
    declaration.type = parse_postfixed();
  }
  parse_effects(declaration);
  if (declaration.kind != Declaration::Kind::external) {
    declaration.body = parse_block();
    return;
  }
  declaration.signature.effects |= kExtern;
  if (!declaration.type.valid()) throw expected("'->' and the type of the result");
}

void Parser::parse_effects(Declaration& declaration) {
  if (!accept("uses")) return;
  do {
    if (at_line_end() || peek().kind != TokenKind::word) throw expected("an effect");
    const Token& word = advance();
    const auto* found = std::ranges::find(kEffectNames, word.text());
    if (found == std::end(kEffectNames)) {
      throw error_at(word.span, "unknown effect '{}'", word.text())
          .detail(suggestion(word.text(), {std::begin(kEffectNames), std::end(kEffectNames)}))
          .detail("the effects are " + effect_names(kAnyEffect));
    }
    declaration.signature.effects |= 1 << (found - kEffectNames);
  } while (accept(","));
}

std::vector<Variable> Parser::parse_variables(std::string_view what) {
  if (!at("(")) throw expected("'('");
  std::vector<Variable> variables;
  parse_bracketed([&] {
    if (variables.size() == kMaxParameters) {
      throw error_at(peek().span, "a signature may have at most {} parameters", kMaxParameters);
    }
    Variable& variable = variables.emplace_back(Variable{parse_name(what)});
    if (accept(":")) variable.type = parse_postfixed();
    if (accept("=")) variable.fallback = parse_expression();
  });
  return variables;
}

void Parser::parse_section() {
  Section section;
  const auto parse_entries = [&] {
    do {
      const bool is_rename = section.keyword.text == "rename";
      Name key = is_rename ? parse_string("a parameter's name in quotes") : parse_name("a setting's name");
      require("=");
      if (is_rename && peek().kind != TokenKind::string) throw expected("the file's name for it, in quotes");
      section.entries.push_back({std::move(key), is_rename ? parse_primary() : parse_expression()});
    } while (accept(",") && !at_line_end() && !at("}"));
    require_line_end();
  };
  const bool parsed = attempt([&] {
    section.keyword = parse_name("a keyword");
    if (section.keyword.text == "train" || section.keyword.text == "infer")
      section.graph = parse_name("a graph's name");
    parse_braced([&] { section.broken |= !attempt(parse_entries); });
    require_line_end();
  });
  if (parsed) syntax_.sections.push_back(std::move(section));
}

BlockId Parser::parse_block() {
  Block block;
  if (!parse_braced([&] { add_statement(block); })) block.broken = true;
  syntax_.blocks.push_back(std::move(block));
  return {static_cast<int32_t>(syntax_.blocks.size()) - 1};
}

void Parser::add_statement(Block& block) {
  const int32_t start = position_;
  Statement statement;
  if (!attempt([&] { statement = parse_statement(), require_line_end(); })) {
    statement = guess_statement(start);
    block.broken = true;
  }
  block.statements.push_back(std::move(statement));
}

Statement Parser::parse_statement() {
  using enum Statement::Kind;
  Statement statement{.hints = parse_hints()};
  statement.focus = peek().span;
  if (starts_declaration(peek(), peek(1))) {
    throw error_at(peek().span, "'{}' belongs at the top level of a file", peek().text());
  }
  const bool two_words = peek().kind == TokenKind::word && peek(1).kind == TokenKind::word && !peek(1).starts_line &&
                         !is_reserved(peek().text()) && !is_reserved(peek(1).text());
  if (two_words) {
    statement.frozen = accept("frozen");
    if (!at("param") && (statement.frozen || !at("state"))) {
      throw error_at(peek().span, "a statement cannot start with '{}'", peek().text())
          .detail(suggestion(peek().text(), kOpeners));
    }
    statement.kind = advance().is("param") ? param : state;
    statement.targets = {parse_name("a name")};
    if (!accept(":")) throw expected("':' and a type");
    statement.type = parse_postfixed();
    if (!accept("=")) throw expected("'=' and an initialiser, such as 'zeros()'");
    statement.value = parse_expression();
  } else if (accept("assert")) {
    statement.kind = assertion;
    statement.value = parse_expression();
    if (accept(",")) statement.message = parse_expression();
  } else if (accept("return")) {
    statement.kind = result;
    statement.value = parse_values();
  } else if (at_assignment()) {
    do statement.targets.push_back(parse_name("a name"));
    while (accept(","));
    if (statement.targets.size() == 1 && accept(":")) statement.type = parse_postfixed();
    statement.kind = statement.targets.size() == 1 && !statement.type.valid() && accept(":=") ? write : assignment;
    if (statement.kind == assignment) require("=");
    statement.value = parse_values();
  } else {
    statement.value = parse_values();
    if (at("=")) {
      throw error_at(peek().span, "only a name can be assigned")
          .mark(syntax_[statement.value].span)
          .detail("values never change; 'update' gives a tensor with some rows replaced");
    }
  }
  if (!statement.hints.empty() && statement.kind != assignment) {
    throw error_at(statement.hints[0].span, "a hint belongs on the line before an assignment");
  }
  return statement;
}

std::vector<Name> Parser::parse_hints() {
  std::vector<Name> hints;
  while (accept("@")) {
    const Name hint = hints.emplace_back(parse_name("a hint"));
    if (std::ranges::count(kHints, hint.text) == 0) {
      throw error_at(hint.span, "unknown hint '@{}'", hint.text).detail(suggestion(hint.text, kHints));
    }
    if (hint.text == "hint") {
      require("(");
      hints.push_back(parse_string("the hint's text in quotes"));
      require(")");
    }
    if (peek().kind == TokenKind::end || peek().is("}") || starts_declaration(peek(), peek(1))) {
      throw error_at(hint.span, "a hint belongs on the line before an assignment");
    }
    line_start_ = position_;
  }
  return hints;
}

bool Parser::at_assignment() const {
  int ahead = 0;
  while (peek(ahead).kind == TokenKind::word && peek(ahead + 1).is(",")) ahead += 2;
  const Token& after = peek(ahead + 1);
  return peek(ahead).kind == TokenKind::word && !after.starts_line &&
         (after.is("=") || after.is(":=") || after.is(":"));
}

/// The words that open the failed statement are taken as assigned, so that their uses are not errors too.
Statement Parser::guess_statement(int32_t start) {
  const std::vector<Token>& tokens = syntax_.tokens.list;
  Statement statement{.kind = Statement::Kind::assignment, .focus = tokens[start].span, .broken = true};
  statement.value = add({.span = statement.focus, .focus = statement.focus});
  if (tokens[start].is("return") || tokens[start].is("assert")) return statement;
  int32_t at = start;
  while (tokens[at].is("@")) {
    do ++at;
    while (!tokens[at].starts_line);
  }
  for (; at < position_ && (tokens[at].kind == TokenKind::word || tokens[at].is(",")); ++at) {
    if (tokens[at].kind == TokenKind::word)
      statement.targets.push_back({std::string(tokens[at].text()), tokens[at].span});
  }
  return statement;
}

}  // namespace tenon::lang
