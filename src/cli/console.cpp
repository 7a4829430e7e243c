#include "cli/console.h"

#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <cstring>
#include <filesystem>

#include "cli/parser.h"
#include "support/error.h"
#include "support/output_file.h"

namespace tenon::cli {
namespace {

constexpr std::string_view kEraseLine = "\r\033[K";
constexpr std::chrono::milliseconds kTick{300};

bool errors_go_to_terminal() {
  const char* terminal = std::getenv("TERM");
  return isatty(STDERR_FILENO) != 0 && (terminal == nullptr || std::string_view(terminal) != "dumb");
}

/// Writes over any progress. A failure has nowhere to be reported.
void write_errors(std::string_view text) {
  const std::string whole = std::string(errors_go_to_terminal() ? kEraseLine : "").append(text);
  std::fwrite(whole.data(), 1, whole.size(), stderr);
}

bool is_standard_output(const std::string& path) { return path.empty() || path == "-"; }

}  // namespace

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0) return;
  if (errno == EPIPE) throw ClosedPipe("standard output is closed");
  fail("cannot write to standard output: {}", std::strerror(errno));
}

void deliver(std::string_view text, const std::string& path) {
  if (is_standard_output(path)) return print(text);
  write_file(path, text);
}

void check_destination(const std::string& path, const std::string& source) {
  if (is_standard_output(path)) return;
  std::error_code missing;
  if (std::filesystem::equivalent(path, source, missing)) misuse("writing {} would overwrite the model", path);
  check_writable(path);
}

void note(std::string_view line) { write_errors(std::string(line) + '\n'); }

void show_status(std::string_view line) {
  if (errors_go_to_terminal()) write_errors(line);
}

Progress::Progress(std::string activity) {
  if (!errors_go_to_terminal()) return;
  ticker_ = std::jthread([activity = std::move(activity)](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any never;
    std::chrono::duration<double> elapsed{0};
    while (!never.wait_for(lock, stop, kTick, [&] { return stop.stop_requested(); })) {
      elapsed += kTick;
      write_errors(fmt::format("{}... {:.1f} s", activity, elapsed.count()));
    }
    if (elapsed.count() > 0) write_errors("");
  });
}

}  // namespace tenon::cli
