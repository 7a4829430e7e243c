// The syntax tree of one file. Whatever could not be parsed is there too, marked, so that it causes no further errors.
#pragma once

#include <string>
#include <vector>

#include "lang/lexer.h"
#include "lang/signature.h"
#include "support/id.h"

namespace tenon::lang {

using ExpressionId = Id<struct Expression>;
using BlockId = Id<struct Block>;

/// A word, or a string's content, and where it is written.
struct Name {
  std::string text;
  Span span;
};

/// Types are expressions too: `f32[N, ?]` is an `index` of a `name`.
struct Expression {
  /// Each comment names the `parts`.
  enum class Kind : uint8_t {
    error,
    integer,
    number,
    string,
    name,
    member,     ///< (owner), whose member is `text`.
    operation,  ///< (operands...) of the operator `text`.
    call,       ///< (callee, arguments...)
    named,      ///< (value) of the argument `text`.
    index,      ///< (indexed, subscripts...)
    slice,      ///< (start, stop, step)
    omitted,    ///< A part of a slice that is left out.
    ellipsis,
    any_size,  ///< `?`
    list,      ///< (items...)
    branch,    ///< (condition), choosing between `then` and `otherwise`.
  };

  Kind kind = Kind::error;
  Span span;
  Span focus;  ///< Where a message points.
  std::string text;
  std::vector<ExpressionId> parts;
  int64_t integer = 0;
  double number = 0;
  BlockId then;
  BlockId otherwise;  ///< Invalid without an `else`.
};

/// How an argument of a call is written.
inline Label label_of(const Expression& argument) {
  return {argument.kind == Expression::Kind::named ? std::string_view(argument.text) : "", argument.span};
}

struct Statement {
  enum class Kind : uint8_t { assignment, write, param, state, assertion, result, expression };

  Kind kind = Kind::expression;
  Span focus;
  std::vector<Name> targets;
  ExpressionId type;
  ExpressionId value;
  ExpressionId message;     ///< Of an assertion.
  std::vector<Name> hints;  ///< Each `hint` is followed by its text.
  bool frozen = false;
  bool broken = false;  ///< Its kind and targets are guesses.
};

struct Block {
  std::vector<Statement> statements;
  bool broken = false;  ///< Something may be missing from it.
};

/// A parameter of a function, or an input or output of a graph.
struct Variable {
  Name name;
  ExpressionId type;
  ExpressionId fallback;  ///< The default.
};

struct Declaration {
  enum class Kind : uint8_t { function, external, graph, constant, type, import };

  Kind kind = Kind::function;
  Name name;
  bool exported = false;
  bool broken = false;  ///< Only its name can be trusted.
  std::vector<Variable> parameters;
  std::vector<Variable> outputs;  ///< Of a graph.
  Signature signature;
  ExpressionId type;   ///< Of a function's result or of a constant, or the one that a `type` names.
  ExpressionId value;  ///< Of a constant.
  BlockId body;
  Name path;  ///< Of an import.

  bool is_callable() const { return kind <= Kind::graph; }
};

struct Entry {
  Name key;
  ExpressionId value;
};

/// A `meta`, `rename`, `train` or `infer` block.
struct Section {
  Name keyword;
  Name graph;
  std::vector<Entry> entries;
  bool broken = false;
};

struct Syntax {
  Tokens tokens;
  std::vector<Expression> expressions;
  std::vector<Block> blocks;
  std::vector<Declaration> declarations;
  std::vector<Section> sections;
  Block top;  ///< The statements outside any declaration.

  const Expression& operator[](ExpressionId id) const { return expressions[id.index]; }
  const Block& operator[](BlockId id) const { return blocks[id.index]; }
};

}  // namespace tenon::lang
