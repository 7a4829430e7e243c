// Writing a file so that it appears whole or not at all.
#pragma once

#include <string>
#include <string_view>

#include "support/error.h"

namespace tenon {

/// The reader at the other end of a pipe has stopped reading, which is often no fault.
class ClosedPipe : public Error {
 public:
  using Error::Error;
};

/// A file that is written under another name in the same folder, and takes its own name only on `commit`.
/// A link is followed, and a device or a pipe is written directly. Each failure is an `Error` that names the path.
class OutputFile {
 public:
  /// Starts the file that will be at `path`.
  explicit OutputFile(std::string path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  /// Discards what has not been committed.
  ~OutputFile();

  const std::string& path() const { return path_; }
  /// Appends `bytes`.
  void write(std::string_view bytes);
  /// Puts the file in its place, replacing any that was there but keeping its permissions.
  void commit();

 private:
  [[noreturn]] void fail_with_errno() const;

  std::string path_;
  std::string destination_;  ///< `path_` with links followed.
  std::string temporary_;    ///< Empty if there is nothing to rename or remove.
  int descriptor_ = -1;
};

/// Throws the `Error` that starting a file at `path` would, so that long work is not done in vain. It changes nothing.
void check_writable(const std::string& path);

/// Writes a file that holds just `content`.
void write_file(const std::string& path, std::string_view content);

}  // namespace tenon
