// What each declaration uses, and the rules that concern all of them together: no recursion, no undeclared effect.
#pragma once

#include <string>
#include <vector>

#include "lang/program.h"

namespace tenon::lang {

/// A mention of a declaration or a built-in, or a statement that has an effect.
struct Use {
  Span span;
  std::string what;                     ///< How a message calls it.
  Effects effects = 0;                  ///< Those of a graph are not declared but follow from its own uses.
  const Declaration* target = nullptr;  ///< Null for a built-in or a statement.
};

/// A declaration and its uses, in order.
struct User {
  const Declaration* declaration = nullptr;
  std::vector<Use> uses;
};

/// Reports each cycle among `users` and each undeclared effect, and gives the declarations that lie on a cycle.
std::set<const Declaration*> check_uses(const std::vector<User>& users, Diagnostics& diagnostics);

/// Throws a `Diagnostic` if `user` may not have the effects of `use`.
void check_effects(const Declaration& user, const Use& use);

}  // namespace tenon::lang
