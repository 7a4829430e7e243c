// Reading lines from standard input: on a terminal with a prompt, editing and a history that outlives the process.
#pragma once

#include <memory>
#include <optional>
#include <string>

namespace tenon::cli {

class LineReader {
 public:
  LineReader();
  ~LineReader();

  /// Whether someone is typing the lines.
  bool is_interactive() const { return editor_ != nullptr; }
  /// The next line without its line break, or nothing at the end of the input.
  std::optional<std::string> read(const std::string& prompt);

 private:
  class Editor;
  std::unique_ptr<Editor> editor_;
};

}  // namespace tenon::cli
