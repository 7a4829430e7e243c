#include "cli/parser.h"

#include <strings.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <charconv>

#include "cli/console.h"
#include "support/text.h"

namespace tenon::cli {

struct Parser::State {
  CLI::App app;
  std::vector<std::string> reversed_arguments;  ///< The order in which CLI11 takes them.
  bool has_dashed_argument = false;

  /// Moves the positional argument to the end, after "--", if it would be taken for an option.
  void shield_dashed_argument() {
    std::vector<std::string>& arguments = reversed_arguments;
    if (std::ranges::count(arguments, "--") > 0) return;
    for (auto next = std::ssize(arguments) - 1; next >= 0; --next) {
      const std::string text = arguments[next];
      if (!text.starts_with('-')) return;
      if (const CLI::Option* option = app.get_option_no_throw(text)) {
        next -= option->get_items_expected_min();
      } else if (!text.starts_with("--") && text.find('=') == std::string::npos) {
        arguments.erase(arguments.begin() + next);
        arguments.insert(arguments.begin(), {text, "--"});
        return;
      }
    }
  }
};

Parser::Parser(const std::string& command, const std::string& summary, std::span<const char* const> arguments)
    : state_(new State{CLI::App(summary, "tenon " + command), {arguments.rbegin(), arguments.rend()}}) {
  state_->app.set_help_flag("-h,--help", "Show this help");
  state_->app.get_formatter()->label("REQUIRED", "");
}

Parser::~Parser() = default;

void Parser::flag(const std::string& names, const std::string& help, bool& given) {
  state_->app.add_flag_callback(names, [&given] { given = true; }, help);
}

void Parser::add(const Option& option, std::string& value) {
  add(option, [&value](const std::string& text) { value = text; });
}

void Parser::add(const Option& option, std::vector<std::string>& values) {
  add(option, [&values](const std::string& text) { values.push_back(text); });
  if (!option.names.starts_with('-')) state_->app.get_option(option.names)->expected(-1)->take_all();
}

void Parser::add(const Option& option, std::function<void(const std::string&)> take) {
  const CLI::callback_t take_all = [names = option.names, take = std::move(take)](const CLI::results_t& values) {
    for (const std::string& value : values) {
      if (value.empty()) misuse("the value of {} is empty", names);
      take(value);
    }
    return true;
  };
  CLI::Option* added = state_->app.add_option(option.names, take_all, option.help)->type_name(option.value);
  if (option.names.starts_with('-')) {
    added->take_all();
  } else {
    added->required(!option.optional);
    state_->has_dashed_argument |= option.dashed;
  }
}

void Parser::parse() {
  if (state_->has_dashed_argument) state_->shield_dashed_argument();
  try {
    state_->app.parse(state_->reversed_arguments);
  } catch (const CLI::CallForHelp&) {
    print(state_->app.help());
    throw HelpShown{};
  } catch (const CLI::ExtrasError&) {
    misuse("unexpected argument '{}'", state_->app.remaining().at(0));
  } catch (const CLI::ArgumentMismatch& error) {
    const std::string_view message = error.what();
    misuse("{} needs a value", message.substr(0, message.find(':')));
  } catch (const CLI::ParseError& error) {
    throw UsageError(error.what());
  }
}

uint64_t whole_number(std::string_view option, std::string_view text, uint64_t least, uint64_t most) {
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || value < least || value > most) {
    misuse("{} takes a whole number from {} to {}, but got '{}'", option, least, most, text);
  }
  return value;
}

std::string one_of(std::string_view noun, const std::string& text, const std::vector<std::string>& choices) {
  for (const std::string& choice : choices) {
    if (strcasecmp(choice.c_str(), text.c_str()) == 0) return choice;
  }
  misuse("unknown {} '{}'; choose from {}", noun, text, join(choices, ", "));
}

}  // namespace tenon::cli
