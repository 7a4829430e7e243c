// `tenon completion`, and the answers that its scripts ask for.
#include "cli/completion.h"

#include "cli/console.h"

namespace tenon::cli {
namespace {

struct Shell {
  const char* name;
  const char* script;
};

constexpr Shell kShells[] = {
    {"bash", R"script(_tenon() {
  local line=${COMP_LINE:0:COMP_POINT} words word
  read -ra words <<<"$line"
  [[ $line == *[![:space:]] ]] || words+=("")
  COMPREPLY=()
  while IFS=$'\t' read -r word _; do
    # Bash replaces only what follows an equals sign.
    [[ $COMP_WORDBREAKS != *=* ]] || word=${word#*=}
    COMPREPLY+=("$word")
  done < <("${1/#\~\//$HOME/}" __complete "${words[@]:1}" 2>/dev/null)
}
complete -o default -F _tenon tenon
)script"},
    {"zsh", R"script(#compdef tenon
_tenon() {
  local -a found
  found=(${(f)"$(${(Q)~words[1]} __complete "${(@)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)"})
  if (( $#found )); then
    found=("${(@)found/$'\t'/:}")
    _describe tenon found
  else
    _files || { compset -P '*=' && _files }
  fi
}
if [[ $zsh_eval_context[-1] == loadautofunc ]]; then _tenon "$@"; else compdef _tenon tenon; fi
)script"},
    {"fish", R"script(function __tenon_candidates
    set -l words (commandline -opc)
    set -l word (commandline -ct)
    set -g __tenon_found ($words[1] __complete $words[2..-1] "$word" 2>/dev/null)
    set -q __tenon_found[1]
end
complete -c tenon -e
complete -c tenon -f -n __tenon_candidates -a '$__tenon_found'
)script"},
};

/// The short and the long name of an option, or none for a positional argument.
std::vector<std::string> flags_of(const Option& option) {
  if (!option.names.starts_with('-')) return {};
  const size_t comma = option.names.find(',');
  if (comma == std::string::npos) return {option.names};
  return {option.names.substr(0, comma), option.names.substr(comma + 1)};
}

/// The option that `word` names, if a value follows it.
const Option* taking_value(const std::vector<Option>& options, std::string_view word) {
  const auto found = std::ranges::find_if(options, [&](const Option& option) {
    return !option.value.empty() && std::ranges::count(flags_of(option), word) > 0;
  });
  return found == options.end() ? nullptr : &*found;
}

/// The option or the positional argument whose value comes after `words`, if any does.
const Option* awaited(const std::vector<Option>& options, std::span<const char* const> words) {
  int position = 0;
  for (size_t next = 0; next < words.size(); ++next) {
    if (const Option* option = taking_value(options, words[next])) {
      if (++next == words.size()) return option;
    } else if (words[next][0] != '-') {
      ++position;
    }
  }
  for (const Option& option : options) {
    if (flags_of(option).empty() && position-- == 0) return &option;
  }
  return nullptr;
}

}  // namespace

std::string candidates(std::span<const Command> commands, std::span<const char* const> words) {
  if (words.empty()) return "";
  const std::string last = words.back();
  std::string lines;
  const auto offer = [&](const std::string& word, std::string_view meaning) {
    if (word.starts_with(last)) lines += fmt::format("{}\t{}\n", word, meaning);
  };
  const auto offer_choices = [&](const Option* option, const std::string& start) {
    if (option == nullptr) return;
    for (const std::string& value : option->choices) offer(start + value, option->noun);
  };

  const std::string_view first = words[0];
  if (words.size() == 1 && last.starts_with('-')) {
    offer("--help", "List the commands");
    offer("--version", "Show the version");
  } else if (words.size() == 1 || (words.size() == 2 && first == "help")) {
    for (const Command& command : commands) offer(command.name, command.summary);
  } else if (const auto command = std::ranges::find(commands, first, &Command::name); command != commands.end()) {
    const std::vector<Option> options = Parser::options_of(command->perform);
    const size_t equals = last.find('=');
    if (!last.starts_with('-')) {
      offer_choices(awaited(options, words.subspan(1, words.size() - 2)), "");
    } else if (equals != std::string::npos) {
      offer_choices(taking_value(options, last.substr(0, equals)), last.substr(0, equals + 1));
    } else {
      for (const Option& option : options) {
        for (const std::string& flag : flags_of(option)) offer(flag, option.help);
      }
    }
  }
  return lines;
}

void completion_command(Parser& parser) {
  std::string shell;
  parser.add(choice({"SHELL", "", "The shell"}, "shell", row_names(kShells)), shell);
  parser.parse();
  print(row_named("shell", shell, kShells).script);
}

}  // namespace tenon::cli
