// Reading one command's arguments. CLI11, which is slow to compile, stays behind this interface.
#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace tenon::cli {

/// A command line that is wrong whatever the files hold.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Throws a `UsageError` with a formatted message.
template <typename... Arguments>
[[noreturn]] void misuse(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  throw UsageError(fmt::format(format, std::forward<Arguments>(arguments)...));
}

/// Ends a command that was only asked for its help.
struct HelpShown {};

/// An option as the help shows it.
struct Option {
  std::string names;  ///< Such as "-o,--output". A name without a dash is that of a positional argument.
  std::string value;  ///< What stands for the value, such as "FILE".
  std::string help;
  bool optional = false;             ///< Whether a positional argument may be left out.
  bool dashed = false;               ///< Whether a positional argument may start with one dash, as a formula may.
  std::vector<std::string> choices;  ///< The only values that it takes, if `choice` has made it.
  std::string noun;                  ///< What those are, for an error.
};

/// `option`, taking only `choices`, in any letter case. The help lists them and a shell completes them.
Option choice(Option option, std::string noun, std::vector<std::string> choices);

/// A command declares its options, each with the variable that it sets, then calls `parse`.
class Parser {
 public:
  /// A parser for `arguments`, which follow `command` on the command line. Its help ends with `footer`.
  Parser(const std::string& command, const std::string& summary, std::span<const char* const> arguments,
         const std::string& footer = "");
  ~Parser();

  /// The options that `command` declares. It is stopped before it does any work.
  static std::vector<Option> options_of(void (*command)(Parser&));

  /// An option without a value.
  void flag(const std::string& names, const std::string& help, bool& given);
  /// An option whose last value counts.
  void add(const Option& option, std::string& value);
  /// An option that may be repeated, or any number of positional arguments.
  void add(const Option& option, std::vector<std::string>& values);
  /// An option whose values go to `take` in turn, which may throw a `UsageError`.
  void add(const Option& option, std::function<void(const std::string&)> take);

  /// Sets the variables. Throws a `UsageError`, or `HelpShown`.
  void parse();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// The number that `text` spells, or a `UsageError` about `option` unless it is from `least` to `most`.
uint64_t whole_number(std::string_view option, std::string_view text, uint64_t least, uint64_t most);

/// The numbers that an option takes, and how a message says so.
struct Interval {
  double least = 0;
  double most = std::numeric_limits<double>::max();
  std::string_view words = "a number from 0 up";
};
/// The number that `text` spells, or a `UsageError` about `option` unless it lies in `interval`.
double real_number(std::string_view option, std::string_view text, const Interval& interval = {});

/// The one of `choices` that `text` spells in any letter case, or a `UsageError` that lists them. `noun` says what
/// they are.
std::string one_of(std::string_view noun, const std::string& text, const std::vector<std::string>& choices);

/// The `name` of each row of `table`.
template <typename Row, size_t kRows>
std::vector<std::string> row_names(const Row (&table)[kRows]) {
  std::vector<std::string> names;
  for (const Row& row : table) names.emplace_back(row.name);
  return names;
}

/// The row of `table` whose `name` is the one that `text` spells, as for `one_of`.
template <typename Row, size_t kRows>
const Row& row_named(std::string_view noun, const std::string& text, const Row (&table)[kRows]) {
  const std::vector<std::string> names = row_names(table);
  return table[std::ranges::find(names, one_of(noun, text, names)) - names.begin()];
}

}  // namespace tenon::cli
