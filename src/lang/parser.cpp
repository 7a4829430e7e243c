// The parser's view of tokens, and how it recovers.
#include "lang/parser.h"

#include <utility>

#include "support/text.h"

namespace tenon::lang {
namespace {

int column_of(const Token& token) { return token.span.file->position(token.span.begin).column; }

Diagnostic invalid_token(const Token& token) {
  const std::string_view text = token.text();
  if (text[0] == '"') return error_at(token.span, "this string is not closed on its line");
  if (character_length(text) == 0) return error_at(token.span, "this byte is not UTF-8 text");
  auto code = static_cast<uint32_t>(static_cast<unsigned char>(text[0]));
  if (text.size() > 1) code &= 0x7fU >> text.size();
  for (const char byte : text.substr(1)) code = code << 6 | (byte & 0x3f);
  if (code < ' ' || code > '~') {
    return error_at(token.span, "unexpected character U+{:04X}", code)
        .detail("outside strings and comments a program is plain ASCII");
  }
  return error_at(token.span, "unexpected character '{}'", text);
}

/// How Tenon writes what `token` means in other languages.
std::string advice_on(const Token& token) {
  constexpr std::pair<std::string_view, std::string_view> kAdvice[] = {
      {"**", "a power is written '^'"},
      {"&&", "write 'and'"},
      {"&", "write 'and'"},
      {"||", "write 'or'"},
      {"|", "write 'or'"},
      {"!", "write 'not'"},
      {"~", "write 'not'"},
      {"'", "strings are written in double quotes"},
      {";", "a statement ends with its line"},
      {"\\", "a statement goes on to the next line while a '(' or '[' is open"},
      {"//", "in a .tn file a comment starts with '#'"}};
  for (const auto& [spelling, advice] : kAdvice) {
    if (token.is(spelling)) return std::string(advice);
  }
  return "";
}

}  // namespace

Syntax parse(const SourceFile& file, Diagnostics& diagnostics) { return Parser(file, diagnostics).parse_file(); }

Parser::Parser(const SourceFile& file, Diagnostics& diagnostics)
    : syntax_{.tokens = tokenize(file)}, diagnostics_(diagnostics) {}

Syntax Parser::parse_file() && {
  while (peek().kind != TokenKind::end) {
    if (starts_declaration(peek(), peek(1))) {
      parse_declaration();
    } else {
      add_statement(syntax_.top);
    }
  }
  return std::move(syntax_);
}

const Token& Parser::peek(int ahead) const {
  const std::vector<Token>& tokens = syntax_.tokens.list;
  return tokens[std::min<size_t>(position_ + ahead, tokens.size() - 1)];
}

bool Parser::at_line_end() const {
  return peek().kind == TokenKind::end || (peek().starts_line && !in_brackets_ && position_ != line_start_);
}

const Token& Parser::advance() { return syntax_.tokens.list[position_++]; }

bool Parser::accept(std::string_view spelling) {
  if (!at(spelling)) return false;
  advance();
  return true;
}

void Parser::require(std::string_view spelling) {
  if (!accept(spelling)) throw expected(fmt::format("'{}'", spelling));
}

Diagnostic Parser::expected(std::string_view what) const {
  if (at_line_end()) {
    const Span last = previous();
    return error_at({last.file, last.end, last.end}, "expected {} before the end of the line", what);
  }
  const Token& token = peek();
  if (token.kind == TokenKind::invalid) return invalid_token(token).detail(advice_on(token));
  const std::string found = token.kind == TokenKind::string ? "a string" : fmt::format("'{:.40}'", token.text());
  return error_at(token.span, "expected {}, but found {}", what, found).detail(advice_on(token));
}

Name Parser::parse_name(std::string_view what) {
  if (at_line_end() || peek().kind != TokenKind::word || is_reserved(peek().text())) throw expected(what);
  const Token& token = advance();
  return {std::string(token.text()), token.span};
}

Name Parser::parse_string(std::string_view what) {
  if (at_line_end() || peek().kind != TokenKind::string) throw expected(what);
  Name content{.span = advance().span};
  const SourceFile& file = *content.span.file;
  for (int32_t at = content.span.begin + 1; at < content.span.end - 1;) {
    const std::string_view rest = file.text().substr(at);
    const int length = rest[0] == '\\' ? 2 : character_length(rest);
    if (length == 0) throw error_at({&file, at, at + 1}, "this byte is not UTF-8 text");
    if (rest[0] == '\\') {
      const size_t escape = std::string_view("\"\\nt").find(rest[1]);
      if (escape == rest.npos) {
        throw error_at({&file, at, at + 2}, "unknown escape").detail(R"(the escapes are \", \\, \n and \t)");
      }
      content.text += "\"\\\n\t"[escape];
    } else {
      content.text += rest.substr(0, length);
    }
    at += length;
  }
  return content;
}

void Parser::parse_bracketed(const std::function<void()>& parse_item) {
  const Token& opener = advance();
  const std::string_view closer = opener.is("(") ? ")" : "]";
  // A bracket that is never closed must not swallow the statements after it.
  const bool outer = std::exchange(in_brackets_, opener.partner >= 0);
  const auto at_closer = [&] {
    if (opener.partner < 0 && (at_line_end() || at("}") || at("{"))) {
      throw error_at(opener.span, "this '{}' is never closed", opener.text());
    }
    return at(closer);
  };
  while (!at_closer()) {
    parse_item();
    if (!at_closer() && !accept(",")) throw expected(fmt::format("',' or '{}'", closer)).mark(opener.span);
  }
  advance();
  in_brackets_ = outer;
}

bool Parser::parse_braced(const std::function<void()>& parse_line) {
  if (!peek().is("{")) throw expected("'{'");
  const Token& opener = advance();
  const bool outer = std::exchange(in_brackets_, false);
  const auto is_past_end = [&] {
    return peek().kind == TokenKind::end || (starts_declaration(peek(), peek(1)) && column_of(peek()) == 1);
  };
  while (!peek().is("}") && !is_past_end()) parse_line();
  in_brackets_ = outer;
  if (peek().is("}")) {
    advance();
    return true;
  }
  diagnostics_.report(error_at(opener.span, "this '{{' is never closed"));
  return false;
}

bool Parser::attempt(const std::function<void()>& rule) {
  const int32_t start = line_start_ = position_;
  const int depth = depth_;
  try {
    rule();
    return true;
  } catch (Diagnostic& diagnostic) {
    diagnostics_.report(std::move(diagnostic));
  }
  depth_ = depth;
  in_brackets_ = false;
  skip_line(start);
  return false;
}

void Parser::skip_line(int32_t start) {
  const int32_t failed = std::exchange(position_, start);
  const int margin = column_of(peek());
  bool unclosed = false;
  do {
    unclosed |= peek().opens() && peek().partner < 0;
    position_ = std::max(position_, peek().partner) + 1;
    const Token& next = peek();
    if (next.kind == TokenKind::end || (next.is("}") && next.partner >= 0)) return;
    // Lines that are indented further go on with a bracket that was left open.
    const bool goes_on = (unclosed && column_of(next) > margin) || next.is("else") || next.closes();
    if (next.starts_line && position_ >= failed && !goes_on) return;
  } while (true);
}

void Parser::require_line_end() {
  if (!at_line_end() && !(peek().is("}") && peek().partner >= 0)) throw expected("the end of the line");
}

}  // namespace tenon::lang
