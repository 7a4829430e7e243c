// `tenon repl`: evaluates the language line by line.
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/line_reader.h"
#include "cli/model_arguments.h"
#include "cli/outputs.h"
#include "driver/feeds.h"
#include "driver/report.h"
#include "ir/complex.h"
#include "support/display.h"
#include "support/output_file.h"

namespace tenon::cli {
namespace {

constexpr int64_t kMostShownElements = 256;
constexpr std::string_view kHelp =
    "Type a declaration, a statement or an expression. A name may be defined again. An Input is random.\n"
    "  :type EXPRESSION  its type, without running it\n"
    "  :plan EXPRESSION  the kernels that it compiles to\n"
    "  :help             this text\n"
    "  :quit             leave, as Ctrl-D does\n";

/// Appends the elements from `position` on that make one item along `axis`, as nested lists with a row to a line.
void append_elements(std::string& text, const Tensor& tensor, size_t axis, int64_t& position) {
  const Extents& extents = tensor.extents();
  if (axis == extents.size()) {
    text += show_element(tensor, position++, to_string);
    return;
  }
  text += '[';
  for (int64_t index = 0; index < extents[axis]; ++index) {
    if (index > 0) text += axis + 1 == extents.size() ? ", " : ",\n" + std::string(axis + 1, ' ');
    append_elements(text, tensor, axis + 1, position);
  }
  text += ']';
}

std::string show(const Tensor& tensor) {
  if (tensor.count() > kMostShownElements) return summarise(std::vector<NamedTensor>{{"value", tensor}});
  std::string text = describe(tensor.dtype(), tensor.extents());
  if (tensor.count() == 0) return text + "\n";
  text += tensor.extents().size() > 1 ? " =\n" : " = ";
  int64_t position = 0;
  append_elements(text, tensor, 0, position);
  return text + "\n";
}

/// Answers `entry`, and says whether to go on.
bool respond(lang::Session& session, const ModelArguments& arguments, std::string_view entry) {
  std::string_view command;
  if (const size_t start = entry.find_first_not_of(" \t"); start != entry.npos && entry[start] == ':') {
    command = entry.substr(start, entry.find_first_of(" \t\r", start) - start);
    entry.remove_prefix(start + command.size());
  }
  if (command == ":quit" || command == ":q") return false;
  if (command == ":help") return print(kHelp), true;
  if (!command.empty() && command != ":type" && command != ":plan")
    fail("unknown command '{}'; :help lists them", command);

  using Want = lang::Session::Want;
  const lang::Answer answer = session.enter(entry, command == ":type" ? Want::type : Want::value);
  if (!command.empty() && answer.type.empty()) fail("{} needs an expression", command);
  if (command == ":type") {
    print(answer.type + "\n");
  } else if (command == ":plan") {
    print(answer.graph ? plan_text(plan_model(*answer.graph, arguments.options)) : "known at compile time\n");
  } else if (answer.graph) {
    const std::vector<NamedTensor> feeds = random_feeds(*answer.graph, {arguments.program.seed});
    for (const Tensor& result : arguments.compile(*answer.graph).run(feeds)) print(show(result));
  } else if (!answer.type.empty()) {
    print(answer.value + "\n");
  }
  return true;
}

std::optional<std::string> read_entry(LineReader& reader) {
  std::optional<std::string> entry = reader.read(">>> ");
  while (entry && lang::Session::is_unfinished(*entry)) {
    const std::optional<std::string> more = reader.read("... ");
    if (!more) break;
    *entry += "\n" + *more;
  }
  return entry;
}

}  // namespace

void repl_command(Parser& parser) {
  ModelArguments arguments;
  arguments.declare_seed(parser);
  arguments.declare_plugins(parser);
  arguments.declare_compilation(parser);
  parser.parse();

  LineReader reader;
  if (reader.is_interactive()) print("Tenon. :help lists the commands.\n");
  lang::Session session(arguments.program);
  int failures = 0;
  while (const std::optional<std::string> entry = read_entry(reader)) {
    try {
      if (!respond(session, arguments, *entry)) break;
    } catch (const ClosedPipe&) {
      throw;
    } catch (const Error& error) {
      note(error.what());
      ++failures;
    }
  }
  if (failures > 0 && !reader.is_interactive()) fail("{} failed", counted(failures, "line"));
}

}  // namespace tenon::cli
