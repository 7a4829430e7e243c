#include "driver/workshop.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iterator>

#include "support/error.h"
#include "support/output_file.h"

namespace tenon {
namespace {

namespace fs = std::filesystem;

constexpr size_t kLongestOutput = 4000;

/// Starts a command whose output goes to the file `log`, and gives 0 or the number of an error.
int spawn(std::vector<std::string> words, const std::string& log, pid_t& child) {
  std::vector<char*> pointers;
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  const int error = posix_spawnp(&child, pointers[0], &actions, nullptr, pointers.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

}  // namespace

Workshop::Workshop() {
  const char* chosen = std::getenv("TMPDIR");
  const fs::path parent = fs::absolute(chosen != nullptr && *chosen != '\0' ? chosen : "/tmp");
  std::string name = parent / "tenon-build-XXXXXX";
  if (mkdtemp(name.data()) == nullptr)
    fail("cannot make a folder to build in under {}: {}", parent.string(), std::strerror(errno));
  folder_ = name;
}

Workshop::~Workshop() {
  std::error_code ignored;
  fs::remove_all(folder_, ignored);
}

std::string Workshop::write(std::string_view name, std::string_view content) const {
  const fs::path file = path(name);
  std::error_code reported_by_writing;
  fs::create_directories(file.parent_path(), reported_by_writing);
  write_file(file, content);
  return file;
}

Workshop::Outcome Workshop::run(std::vector<std::string> words) const {
  const std::string log = path("output.txt");
  pid_t child = 0;
  if (const int error = spawn(std::move(words), log, child); error != 0) return {.start_error = error};
  int status = -1;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  std::ifstream stream(log);
  const std::string output(std::istreambuf_iterator<char>(stream), {});
  return {.succeeded = status == 0, .output = status == 0 ? output : output.substr(0, kLongestOutput)};
}

}  // namespace tenon
