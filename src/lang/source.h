// The text of source files, and places in it.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tenon::lang {

class SourceFile;

/// The bytes of a file from `begin` up to but excluding `end`.
struct Span {
  const SourceFile* file = nullptr;
  int32_t begin = 0;
  int32_t end = 0;

  std::string_view text() const;
  /// From the start of this span to the end of `last`.
  Span through(Span last) const { return {file, begin, last.end}; }
};

/// A line and a column, in characters, both counted from 1.
struct Position {
  int line = 1;
  int column = 1;
};

/// A file's text without a byte-order mark and with "\n" for every line end. Spans point at it, so it never moves.
class SourceFile {
 public:
  /// Throws an `Error` if `bytes` is too long or is not text. `folder` is empty or ends in a slash.
  SourceFile(std::string folder, std::string name, std::string_view bytes);
  SourceFile(const SourceFile&) = delete;
  SourceFile& operator=(const SourceFile&) = delete;

  /// The path from the entry file's folder, which is the same wherever the program lies.
  const std::string& name() const { return name_; }
  /// The path as the user would type it.
  std::string path() const { return folder_ + name_; }
  std::string_view text() const { return text_; }
  Position position(int32_t offset) const;
  /// The line of `caret`, cut short if it is very long, over a line that points at `caret` and underlines `marks`.
  std::string excerpt(Span caret, std::span<const Span> marks) const;

  /// The first `import` that led here; it has no file for the entry file.
  Span imported_at;

 private:
  std::string folder_;
  std::string name_;
  std::string text_;
  std::vector<int32_t> line_starts_;
  std::vector<int32_t> continuations_;  ///< The bytes that start no character.
};

/// The bytes in the UTF-8 character that `text` starts with, or 0 if it starts with none.
int character_length(std::string_view text);

}  // namespace tenon::lang
