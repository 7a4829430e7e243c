// Each file in cases/ is a program and, after a line "#=== output", all that the front end says about it.
// A case fails exactly if its name starts with "fail_". With TENON_UPDATE=1 the tests rewrite the outputs.
//
// A line "#--- file NAME" starts another file of the program, and "#--- load" asks for the graph instead of a check.
#include <gmock/gmock.h>

#include <filesystem>

#include "formats/scratch.h"
#include "ir/print.h"
#include "ir/verify.h"
#include "lang/language.h"
#include "support/text.h"

namespace tenon::lang {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kOutputMark = "#=== output\n";
constexpr std::string_view kFileMark = "#--- file ";
const fs::path kCases = TENON_TEST_DIR "/lang/cases";

std::vector<std::string> case_names() {
  std::vector<std::string> names;
  for (const fs::directory_entry& entry : fs::directory_iterator(kCases)) names.push_back(entry.path().filename());
  std::ranges::sort(names);
  return names;
}

std::string summary_text(const ProgramSummary& program) {
  const auto typed = [](const NamedType& item) { return item.name + ": " + to_string(item.type); };
  std::string text;
  for (const auto& [key, value] : program.meta) text += fmt::format("meta {} = {}\n", key, value);
  for (const GraphSummary& graph : program.graphs) {
    text +=
        fmt::format("{}({}) -> ({})\n", graph.name, join(graph.inputs, ", ", typed), join(graph.outputs, ", ", typed));
    for (const NamedType& parameter : graph.parameters) text += "  param " + typed(parameter) + "\n";
    for (const Requirement& requirement : graph.requirements) {
      text += fmt::format("  unless {}: {}\n", requirement.origin->label, explain(requirement));
    }
  }
  return text;
}

class Golden : public ScratchTest, public testing::WithParamInterface<std::string> {
 protected:
  /// Writes the program's files, and gives the path of the first.
  std::string write_program(std::string_view text) const {
    const std::string entry = "main" + fs::path(GetParam()).extension().string();
    for (std::string name = entry;;) {
      const size_t mark = text.find(kFileMark);
      fs::create_directories(fs::path(path(name)).parent_path());
      write_file(path(name), text.substr(0, mark));
      if (mark == text.npos) return path(entry);
      text.remove_prefix(mark + kFileMark.size());
      name = text.substr(0, text.find('\n'));
      text.remove_prefix(name.size() + 1);
    }
  }

  std::string output_of(std::string_view program, bool& failed) const {
    const std::string entry = write_program(program);
    try {
      if (program.find("#--- load") == program.npos) return summary_text(check_file(entry));
      const Graph graph = load_file(entry);
      verify(graph);
      return print(graph);
    } catch (const Error& error) {
      failed = true;
      std::string text = error.what();
      for (size_t at = 0; (at = text.find(path(""))) != text.npos;) text.erase(at, path("").size());
      return text + "\n";
    }
  }
};

TEST_P(Golden, Matches) {
  const std::string whole(MappedFile::open(kCases / GetParam())->bytes());
  const std::string program = whole.substr(0, whole.find(kOutputMark));
  bool failed = false;
  std::string expected = program + std::string(kOutputMark);
  for (const char character : output_of(program, failed)) {
    if (expected.ends_with('\n')) expected += character == '\n' ? "#" : "# ";
    expected += character;
  }
  EXPECT_EQ(failed, GetParam().starts_with("fail_")) << expected;
  if (std::getenv("TENON_UPDATE") != nullptr) return write_file(kCases / GetParam(), expected);
  EXPECT_EQ(whole, expected);
}

INSTANTIATE_TEST_SUITE_P(Cases, Golden, testing::ValuesIn(case_names()),
                         [](const auto& info) { return fs::path(info.param).stem().string(); });

}  // namespace
}  // namespace tenon::lang
