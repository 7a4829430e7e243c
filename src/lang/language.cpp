#include "lang/language.h"

#include "lang/checker.h"
#include "support/mapped_file.h"
#include "support/text.h"

namespace tenon::lang {

bool is_source_path(std::string_view path) {
  const std::string ending = fold_name(path.substr(path.size() < 3 ? 0 : path.size() - 3));
  return ending == ".tn" || ending == ".th";
}

ProgramSummary check_file(const std::string& path, const Options& options) {
  return check_source(path, MappedFile::open(path)->bytes(), options);
}

Graph load_file(const std::string& path, const Options& options) {
  return load_source(path, MappedFile::open(path)->bytes(), options);
}

std::string_view standard_source(const std::string& name) { return standard_library().at(name); }

ProgramSummary check_source(const std::string& path, std::string_view text, const Options& options) {
  return CheckedProgram(path, text, options).summarize();
}

Graph load_source(const std::string& path, std::string_view text, const Options& options) {
  CheckedProgram program(path, text, options);
  return program.take_graph(program.chosen());
}

bool Session::is_unfinished(std::string_view entry) {
  const SourceFile file("", "", entry);
  int open = 0;
  for (const Token& token : tokenize(file).list) open += token.opens() ? 1 : token.closes() ? -1 : 0;
  return open > 0;
}

Answer Session::enter(std::string_view entry, Want want) {
  const std::string text = accepted_ + std::string(entry) + "\n";
  CheckedProgram program("<input>", text, options_, CheckedProgram::Mode::interactive);
  const Object last = program.top().last;
  if (last.is<None>()) {
    accepted_ = text;
    return {};
  }
  const List* list = last.get<List>();
  Answer answer{list != nullptr ? "[" + join(list->items(), ", ", type_name) + "]" : type_name(last), show(last)};
  if (want == Want::value && !program.top().expansion->builder.outputs.empty()) {
    answer.graph = program.take_graph(program.top());
  }
  return answer;
}

}  // namespace tenon::lang
