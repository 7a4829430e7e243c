// Standard output, which holds results alone, and standard error, which holds notes and progress.
#pragma once

#include <string>
#include <string_view>
#include <thread>

namespace tenon::cli {

/// Writes to standard output. Throws `ClosedPipe` if the reader has gone, and an `Error` for any other failure.
void print(std::string_view text);

/// Writes `text` to the file at `path`, or to standard output if that is empty or "-".
void deliver(std::string_view text, const std::string& path);

/// Throws the `Error` that `deliver` would for `path`, and refuses to overwrite the file at `source`.
void check_destination(const std::string& path, const std::string& source);

/// Writes a line to standard error.
void note(std::string_view line);

/// Shows a line on a terminal, until the next status or note replaces it.
void show_status(std::string_view line);

/// While it lives, and once the work has proved long, a terminal shows `activity` and the time that it has taken.
class Progress {
 public:
  explicit Progress(std::string activity);

 private:
  std::jthread ticker_;
};

/// The result of `work`, done under a `Progress`.
template <typename Work>
auto with_progress(std::string activity, Work work) {
  const Progress progress(std::move(activity));
  return work();
}

}  // namespace tenon::cli
