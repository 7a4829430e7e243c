#include "lang/lexer.h"

#include <algorithm>
#include <array>

#include "lang/limits.h"
#include "support/error.h"

namespace tenon::lang {
namespace {

/// Longer symbols come before their prefixes. `**`, `&&` and `||` are here for the parser to explain.
constexpr std::string_view kSymbols[] = {"...", "..", "->", ":=", "==", "!=", "<=", ">=", "//", "**", "&&",
                                         "||",  "(",  ")",  "[",  "]",  "{",  "}",  ",",  ":",  ".",  "=",
                                         "<",   ">",  "+",  "-",  "*",  "/",  "%",  "@",  "^",  "?"};

bool is_digit(char character) { return character >= '0' && character <= '9'; }
bool is_letter(char character) { return character == '_' || ((character | 0x20) >= 'a' && (character | 0x20) <= 'z'); }

/// Takes in trailing letters too, so that "3x" is one bad number.
size_t number_length(std::string_view text) {
  size_t length = 1;
  for (; length < text.size(); ++length) {
    const char next = text[length];
    const bool is_sign = (next == '+' || next == '-') && (text[length - 1] | 0x20) == 'e';
    const bool is_point = next == '.' && !text.substr(length).starts_with("..");
    if (!is_digit(next) && !is_letter(next) && !is_sign && !is_point) break;
  }
  return length;
}

/// The kind and length of the token that `text` starts with.
std::pair<TokenKind, size_t> scan(std::string_view text) {
  size_t length = 1;
  if (is_letter(text[0])) {
    while (length < text.size() && (is_letter(text[length]) || is_digit(text[length]))) ++length;
    return {TokenKind::word, length};
  }
  if (is_digit(text[0]) || (text[0] == '.' && text.size() > 1 && is_digit(text[1]))) {
    return {TokenKind::number, number_length(text)};
  }
  if (text[0] == '"') {
    for (bool escaped = false; length < text.size() && text[length] != '\n'; ++length) {
      if (text[length] == '"' && !escaped) return {TokenKind::string, length + 1};
      escaped = text[length] == '\\' && !escaped;
    }
    return {TokenKind::invalid, length};
  }
  for (const std::string_view symbol : kSymbols) {
    if (text.starts_with(symbol)) return {TokenKind::symbol, symbol.size()};
  }
  return {TokenKind::invalid, std::max(character_length(text), 1)};
}

/// Pairs brackets so that one missing bracket spoils little: a closer gives up on the brackets opened since its
/// partner, none but `}` looks past a `{`, and a declaration at the margin gives up on all.
void match_brackets(std::vector<Token>& tokens) {
  constexpr size_t kBrace = 2;
  std::array<std::vector<int32_t>, 3> open;
  for (int32_t at = 0; at + 1 < tokens.size(); ++at) {
    Token& token = tokens[at];
    const bool at_margin = token.span.begin == 0 || token.span.file->text()[token.span.begin - 1] == '\n';
    if (at_margin && starts_declaration(token, tokens[at + 1])) open = {};
    if (token.opens()) open[std::string_view("([{").find(token.text())].push_back(at);
    if (!token.closes()) continue;
    const std::vector<int32_t>& alike = open[std::string_view(")]}").find(token.text())];
    if (alike.empty() || (!open[kBrace].empty() && open[kBrace].back() > alike.back())) continue;
    token.partner = alike.back();
    tokens[token.partner].partner = at;
    for (std::vector<int32_t>& stack : open) {
      while (!stack.empty() && stack.back() >= token.partner) stack.pop_back();
    }
  }
}

}  // namespace

Tokens tokenize(const SourceFile& file) {
  const std::string_view text = file.text();
  const bool slash_comments = file.name().ends_with(".th") || file.name().ends_with(".TH");
  Tokens tokens;
  bool starts_line = true;
  for (int32_t at = 0; at < text.size();) {
    const std::string_view rest = text.substr(at);
    const auto take = [&](size_t length) { return Span{&file, at, at += static_cast<int32_t>(length)}; };
    if (rest[0] == ' ' || rest[0] == '\t' || rest[0] == '\n' || rest[0] == '\f') {
      starts_line |= rest[0] == '\n';
      ++at;
    } else if (rest[0] == '#' || (slash_comments && rest.starts_with("//"))) {
      tokens.comments.push_back(take(rest.substr(0, rest.find('\n')).find_last_not_of(" \t") + 1));
    } else {
      const auto [kind, length] = scan(rest);
      tokens.list.push_back({.kind = kind, .starts_line = starts_line, .span = take(length)});
      starts_line = false;
    }
    if (tokens.list.size() + tokens.comments.size() > kMaxTokens)
      fail("'{}' has more than {} tokens, which is the limit for a source file", file.path(), kMaxTokens);
  }
  const int32_t end = tokens.list.empty() ? 0 : tokens.list.back().span.end;
  tokens.list.push_back({.kind = TokenKind::end, .starts_line = true, .span = {&file, end, end}});
  match_brackets(tokens.list);
  return tokens;
}

bool is_reserved(std::string_view word) {
  constexpr std::string_view kReserved[] = {"and", "assert", "const",  "else", "export", "extern",
                                            "fn",  "if",     "import", "not",  "or",     "return"};
  return std::ranges::binary_search(kReserved, word);
}

bool starts_declaration(const Token& token, const Token& next) {
  if (token.kind != TokenKind::word || next.starts_line) return false;
  if (token.is("import")) return true;
  if (token.is("meta") || token.is("rename")) return next.is("{");
  if (token.is("train") || token.is("infer")) return next.is("{") || next.kind == TokenKind::word;
  constexpr std::string_view kNaming[] = {"const", "export", "extern", "fn", "graph", "type"};
  return std::ranges::binary_search(kNaming, token.text()) && next.kind == TokenKind::word && !next.is("and") &&
         !next.is("or");
}

}  // namespace tenon::lang
