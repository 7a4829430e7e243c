#include "lang/format.h"

#include <algorithm>

#include "lang/parser.h"

namespace tenon::lang {
namespace {

constexpr int kIndent = 4;

class Formatter {
 public:
  explicit Formatter(const Syntax& syntax) : tokens_(syntax.tokens.list), comments_(syntax.tokens.comments) {
    for (const Expression& expression : syntax.expressions) {
      if (expression.kind == Expression::Kind::operation && expression.parts.size() == 2) {
        infixes_.insert(expression.focus.begin);
      }
    }
  }

  std::string run() && {
    for (size_t position = 0; tokens_[position].kind != TokenKind::end; ++position) {
      const Token& token = tokens_[position];
      write_comments(token.span.begin);
      if (token.starts_line) {
        start_line(token.span, token.closes() ? open_.back().indent : inner_indent(), token.closes());
      } else if (is_spaced(tokens_[position - 1], token)) {
        text_ += ' ';
      }
      write(token.span);
      after_opener_ = token.opens();
      if (token.closes()) {
        indent_ = open_.back().indent;
        open_.pop_back();
      }
      if (token.opens()) open_.push_back({&token, indent_});
    }
    write_comments(INT32_MAX);
    return text_.empty() ? "" : text_ + "\n";
  }

 private:
  struct Bracket {
    const Token* token;
    int indent;  ///< Of the line that it opens on.
  };

  int inner_indent() const { return open_.empty() ? 0 : open_.back().indent + kIndent; }
  static int line_of(Span span) { return span.file->position(span.begin).line; }

  void write(Span span) {
    text_ += span.text();
    line_ = line_of(span);
  }

  /// Blank lines shrink to one, and to none just inside a bracket.
  void start_line(Span span, int indent, bool closes) {
    if (!text_.empty()) text_ += line_of(span) > line_ + 1 && !after_opener_ && !closes ? "\n\n" : "\n";
    indent_ = indent;
    text_.append(indent, ' ');
  }

  void write_comments(int32_t before) {
    for (; !comments_.empty() && comments_[0].begin < before; comments_ = comments_.subspan(1)) {
      if (line_of(comments_[0]) == line_) {
        text_ += "  ";
      } else {
        start_line(comments_[0], inner_indent(), false);
        after_opener_ = false;
      }
      write(comments_[0]);
    }
  }

  bool is_spaced(const Token& left, const Token& right) const {
    const bool in_subscript = !open_.empty() && open_.back().token->is("[");
    if (left.is("(") || left.is("[") || right.is(")") || right.is("]") || right.is(",")) return false;
    if (left.is(",")) return true;
    if (right.is(":") || (left.is(":") && in_subscript)) return false;
    if (left.is(".") || right.is(".")) return left.kind == TokenKind::number;
    if (left.is("-") || left.is("@")) return infixes_.contains(left.span.begin);
    if (left.is("{") && right.is("}")) return false;
    const bool ends_value = left.closes() || (left.kind == TokenKind::word && !is_reserved(left.text()));
    return !(ends_value && (right.is("(") || right.is("[")));
  }

  const std::vector<Token>& tokens_;
  std::span<const Span> comments_;  ///< Those not yet written.
  std::set<int32_t> infixes_;       ///< Where the operators with two operands are.
  std::vector<Bracket> open_;
  std::string text_;
  int line_ = 0;  ///< In the source, of what was written last.
  int indent_ = 0;
  bool after_opener_ = false;
};

}  // namespace

std::string format_source(const std::string& path, std::string_view text) {
  const SourceFile file("", path, text);
  Diagnostics diagnostics;
  Syntax syntax;
  diagnostics.collect([&] { syntax = parse(file, diagnostics); });
  return Formatter(syntax).run();
}

}  // namespace tenon::lang
