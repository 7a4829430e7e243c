#include "cli/parser.h"

#include <strings.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <charconv>

#include "cli/console.h"
#include "support/text.h"

namespace tenon::cli {

Option choice(Option option, std::string noun, std::vector<std::string> choices) {
  option.noun = std::move(noun);
  option.choices = std::move(choices);
  return option;
}

struct Parser::State {
  CLI::App app;
  std::vector<std::string> reversed_arguments;  ///< The order in which CLI11 takes them.
  std::vector<Option> options = {{"-h,--help", "", "Show this help"}};
  bool has_dashed_argument = false;
  bool only_declares = false;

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

Parser::Parser(const std::string& command, const std::string& summary, std::span<const char* const> arguments,
               const std::string& footer)
    : state_(new State{CLI::App(summary, "tenon " + command), {arguments.rbegin(), arguments.rend()}}) {
  state_->app.set_help_flag(state_->options[0].names, state_->options[0].help);
  state_->app.footer(footer);
  state_->app.get_formatter()->label("REQUIRED", "");
}

Parser::~Parser() = default;

std::vector<Option> Parser::options_of(void (*command)(Parser&)) {
  Parser parser("", "", {});
  parser.state_->only_declares = true;
  try {
    command(parser);
  } catch (const HelpShown&) {
    return std::move(parser.state_->options);
  }
  throw std::logic_error("a command did not parse its arguments");
}

void Parser::flag(const std::string& names, const std::string& help, bool& given) {
  state_->options.push_back({names, "", help});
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
  state_->options.push_back(option);
  const CLI::callback_t take_all = [option, take = std::move(take)](const CLI::results_t& values) {
    for (const std::string& value : values) {
      if (value.empty()) misuse("the value of {} is empty", option.names);
      take(option.choices.empty() ? value : one_of(option.noun, value, option.choices));
    }
    return true;
  };
  const std::string help = option.choices.empty() ? option.help : option.help + ": " + join(option.choices, ", ");
  CLI::Option* added = state_->app.add_option(option.names, take_all, help)->type_name(option.value);
  if (option.names.starts_with('-')) {
    added->take_all();
  } else {
    added->required(!option.optional);
    state_->has_dashed_argument |= option.dashed;
  }
}

void Parser::parse() {
  if (state_->only_declares) throw HelpShown{};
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

double real_number(std::string_view option, std::string_view text, const Interval& interval) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc() && end == text.data() + text.size() && value >= interval.least && value <= interval.most)
    return value;
  misuse("{} takes {}, but got '{}'", option, interval.words, text);
}

std::string one_of(std::string_view noun, const std::string& text, const std::vector<std::string>& choices) {
  for (const std::string& choice : choices) {
    if (strcasecmp(choice.c_str(), text.c_str()) == 0) return choice;
  }
  misuse("unknown {} '{}'; choose from {}", noun, text, join(choices, ", "));
}

}  // namespace tenon::cli
