#include "cli/line_reader.h"

#include <histedit.h>
#include <unistd.h>

#include <clocale>
#include <filesystem>
#include <iostream>

#include "support/error.h"

namespace tenon::cli {
namespace {

constexpr int kRememberedLines = 1000;

/// Empty if the user has no folder for it.
std::filesystem::path history_path() {
  const char* state = std::getenv("XDG_STATE_HOME");
  if (state != nullptr && *state != '\0') return std::filesystem::path(state) / "tenon/history";
  const char* home = std::getenv("HOME");
  return home != nullptr ? std::filesystem::path(home) / ".local/state/tenon/history" : "";
}

}  // namespace

/// libedit's own interface, since its imitation of readline would clash with the readline in a Python process.
class LineReader::Editor {
 public:
  Editor() {
    std::setlocale(LC_CTYPE, "");
    line_.reset(el_init("tenon", stdin, stdout, stderr));
    if (!line_ || !history_) fail("cannot set up the terminal for line editing");
    history(history_.get(), &event_, H_SETSIZE, kRememberedLines);
    history(history_.get(), &event_, H_SETUNIQUE, 1);
    history(history_.get(), &event_, H_LOAD, path_.c_str());
    el_set(line_.get(), EL_CLIENTDATA, this);
    el_set(line_.get(), EL_PROMPT, &prompt_of);
    el_set(line_.get(), EL_EDITOR, "emacs");
    el_set(line_.get(), EL_SIGNAL, 1);
    el_set(line_.get(), EL_HIST, history, history_.get());
    // Without the folder, the history is lost at exit.
    std::error_code failure;
    std::filesystem::create_directories(path_.parent_path(), failure);
  }

  std::optional<std::string> read(const std::string& prompt) {
    prompt_ = prompt;
    int length = 0;
    const char* typed = el_gets(line_.get(), &length);
    if (typed == nullptr) return std::nullopt;
    std::string line = typed;
    if (line.ends_with('\n')) line.pop_back();
    if (!line.empty()) {
      history(history_.get(), &event_, H_ENTER, line.c_str());
      history(history_.get(), &event_, H_SAVE, path_.c_str());
    }
    return line;
  }

 private:
  static char* prompt_of(EditLine* line) {
    void* editor = nullptr;
    el_get(line, EL_CLIENTDATA, &editor);
    return static_cast<Editor*>(editor)->prompt_.data();
  }

  std::unique_ptr<History, void (*)(History*)> history_{history_init(), history_end};
  std::unique_ptr<EditLine, void (*)(EditLine*)> line_{nullptr, el_end};
  HistEvent event_{};
  std::filesystem::path path_ = history_path();
  std::string prompt_;
};

LineReader::LineReader() {
  if (isatty(STDIN_FILENO) != 0 && isatty(STDOUT_FILENO) != 0) editor_ = std::make_unique<Editor>();
}

LineReader::~LineReader() = default;

std::optional<std::string> LineReader::read(const std::string& prompt) {
  if (editor_) return editor_->read(prompt);
  std::string line;
  return std::getline(std::cin, line) ? std::optional(line) : std::nullopt;
}

}  // namespace tenon::cli
