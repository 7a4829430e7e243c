// Splitting source text into tokens.
#pragma once

#include <string_view>
#include <vector>

#include "lang/source.h"

namespace tenon::lang {

/// Keywords are words, since most are keywords only at the start of a statement.
/// The parser reports an `invalid` token when it gets there.
enum class TokenKind : uint8_t { word, number, string, symbol, invalid, end };

struct Token {
  TokenKind kind = TokenKind::end;
  bool starts_line = false;
  int32_t partner = -1;  ///< For a bracket, the position of the token that matches it, if any does.
  Span span;

  std::string_view text() const { return span.text(); }
  /// Whether the token is this word or symbol.
  bool is(std::string_view spelling) const { return text() == spelling; }
  bool opens() const { return is("(") || is("[") || is("{"); }
  bool closes() const { return is(")") || is("]") || is("}"); }
};

/// A file's tokens, which finish with one of kind `end`, and its comments.
struct Tokens {
  std::vector<Token> list;
  std::vector<Span> comments;
};

/// The tokens of `file`. In a `.th` file `//` starts a comment. Too many are an `Error`.
Tokens tokenize(const SourceFile& file);

/// Whether `word` can never be a name.
bool is_reserved(std::string_view word);

/// Whether a declaration or a block of settings starts at `token`, which is not the last.
bool starts_declaration(const Token& token, const Token& next);

}  // namespace tenon::lang
