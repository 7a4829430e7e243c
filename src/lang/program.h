// A program: its entry file and every module that this imports, parsed and linked.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>

#include "lang/diagnostics.h"
#include "lang/language.h"
#include "lang/syntax.h"

namespace tenon::lang {

/// One file.
struct Module {
  std::unique_ptr<SourceFile> file;
  Syntax syntax;
  std::map<std::string_view, const Declaration*> declarations;  ///< All but imports.
  std::map<std::string_view, const Module*> imports;            ///< Null where the import failed.
  std::set<std::string_view> guessed;                           ///< Names that a line with a syntax error may declare.

  /// The declaration with that name, or null.
  const Declaration* find(std::string_view name) const;
};

/// A declaration and the module that it stands in.
struct Symbol {
  const Module* module = nullptr;
  const Declaration* declaration = nullptr;
};

/// What `member`, an expression of the form `alias.name` in `module`, refers to. It has no declaration if the reason
/// has already been reported; otherwise a reference to nothing throws a `Diagnostic`.
Symbol find_member(const Module& module, const Expression& member);

/// A type as it is written out, in the module where that is.
struct WrittenType {
  const Module* module = nullptr;
  const Expression* expression = nullptr;  ///< Null if an error has already been reported.
  bool is_named = false;                   ///< It was reached through a `type` declaration.
};

/// The type `id` of `module`, after following `type` declarations. Throws a `Diagnostic` if they never end.
WrittenType follow_type(const Module& module, ExpressionId id);

struct Program {
  std::deque<Module> modules;              ///< The entry file is first.
  bool interactive = false;                ///< A name may be defined again, and a bare expression is a question.
  std::set<const Declaration*> recursive;  ///< Reported once by `resolve`, and never expanded.

  const Sources* sources = nullptr;  ///< If given, imports are found here and not in files.
  Sources imports;                   ///< The files that were imported.
  CustomOperators operators;

  const Module& entry() const { return modules.front(); }
};

/// Adds to `program` the entry file at `path`, whose content is `text`, and all that it imports.
void link(Program& program, const std::string& path, std::string_view text, Diagnostics& diagnostics);

/// The source of each module of the standard library, under a name such as "std/nn.tn".
const std::map<std::string_view, std::string_view>& standard_library();

}  // namespace tenon::lang
