// Errors in a program: what one holds, how it is shown, and the list of those found so far.
#pragma once

#include <fmt/core.h>

#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "lang/source.h"
#include "support/display.h"

namespace tenon::lang {

/// Another place that bears on an error.
struct Note {
  Span span;
  std::string message;
};

/// One error. Throwing it abandons the construct at hand; whoever catches it reports it and goes on.
struct Diagnostic {
  Span span;
  std::string message;
  std::vector<Span> marks;           ///< Underlined beside the caret.
  std::vector<std::string> details;  ///< Lines under the excerpt.
  std::vector<Note> notes;
  std::vector<Note> calls;  ///< The calls that led here, innermost first.

  Diagnostic mark(Span other) &&;
  /// Adds `line`, unless it is empty.
  Diagnostic detail(std::string line) &&;
  Diagnostic note(Span other, std::string text) &&;
};

/// An error at `span` with a formatted message.
template <typename... Arguments>
Diagnostic error_at(Span span, fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  return {span, fmt::format(format, std::forward<Arguments>(arguments)...)};
}

/// Thrown to end all checking, once the reason has been reported.
struct Stop {};

/// The errors found so far, each once.
class Diagnostics {
 public:
  /// Records `diagnostic`. Throws `Stop` if there is no room for it.
  void report(Diagnostic diagnostic);
  /// Records `diagnostic` and throws `Stop`.
  [[noreturn]] void stop(Diagnostic diagnostic);
  bool empty() const { return list_.empty(); }
  /// Runs `work` until it ends or stops, then throws an `Error` that shows every diagnostic, if there is any.
  void collect(const std::function<void()>& work);

 private:
  std::vector<Diagnostic> list_;
  std::set<std::tuple<std::string, int32_t, std::string>> seen_;
  bool overflowed_ = false;
};

/// `file`, then the line and column of `span`, as in "model.tn:4:14".
std::string label(std::string_view file, Span span);

/// "did you mean 'x'?" for the candidate that `name` most likely misspells, or nothing.
std::string suggestion(std::string_view name, const std::vector<std::string_view>& candidates);

/// "a", "a and b" or "a, b and c", with `conjunction` for "and".
std::string enumerate(const std::vector<std::string>& items, std::string_view conjunction = "and");

/// "1 axis" or "2 axes".
std::string counted_axes(int64_t count);

}  // namespace tenon::lang
