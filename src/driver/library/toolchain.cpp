#include "driver/library/toolchain.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iterator>
#include <sstream>

#include "backend/cpu/targets.h"
#include "support/error.h"
#include "support/output_file.h"
#include "support/text.h"

namespace tenon::library {
namespace {

namespace fs = std::filesystem;

constexpr size_t kLongestOutput = 4000;

std::string architecture_of(const std::string& triple) { return triple.substr(0, triple.find('-')); }

/// `$CC` may hold arguments, as in "ccache gcc". No shell reads it.
std::vector<std::string> chosen_compiler() {
  const char* chosen = std::getenv("CC");
  std::istringstream words(chosen != nullptr ? chosen : "");
  return {std::istream_iterator<std::string>(words), {}};
}

std::string debian_packages(const Target& target) {
  if (cpu::is_host_architecture(target)) return "gcc libc6-dev";
  std::string triple = target.triple;
  std::ranges::replace(triple, '_', '-');
  const std::string architecture = architecture_of(target.triple);
  return fmt::format("gcc-{} libc6-dev-{}-cross", triple,
                     architecture == "aarch64"  ? "arm64"
                     : architecture == "x86_64" ? "amd64"
                                                : architecture);
}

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

Toolchain::Folder::Folder() {
  const char* chosen = std::getenv("TMPDIR");
  const fs::path parent = fs::absolute(chosen != nullptr && *chosen != '\0' ? chosen : "/tmp");
  std::string name = parent / "tenon-build-XXXXXX";
  if (mkdtemp(name.data()) == nullptr)
    fail("cannot make a folder to build in under {}: {}", parent.string(), std::strerror(errno));
  path = name;
}

Toolchain::Folder::~Folder() {
  std::error_code ignored;
  fs::remove_all(path, ignored);
}

Toolchain::Toolchain(const Target& target)
    : command_(chosen_compiler()),
      advice_(fmt::format("set CC to a C compiler for {}, or unset it and on Debian run: sudo apt-get install {}",
                          architecture_of(target.triple), debian_packages(target))) {
  if (command_.empty()) command_ = {cpu::is_host_architecture(target) ? "cc" : target.triple + "-gcc"};
  const std::string made = architecture_of(run({"-dumpmachine"}));
  if (made != architecture_of(target.triple))
    fail("the C compiler '{}' is for {}; {}", join(command_, " "), made, advice_);
}

std::string Toolchain::write(std::string_view name, std::string_view content) const {
  const fs::path file = path(name);
  std::error_code reported_by_writing;
  fs::create_directories(file.parent_path(), reported_by_writing);
  write_file(file, content);
  return file;
}

std::string Toolchain::run(const std::vector<std::string>& arguments) const {
  std::vector<std::string> words = command_;
  words.insert(words.end(), arguments.begin(), arguments.end());
  const std::string log = path("output.txt");
  pid_t child = 0;
  if (const int error = spawn(std::move(words), log, child); error != 0)
    fail("cannot run the C compiler '{}' ({}); {}", command_[0], std::strerror(error), advice_);
  int status = -1;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  std::ifstream stream(log);
  std::string output(std::istreambuf_iterator<char>(stream), {});
  if (status != 0)
    fail("the C compiler '{}' failed:\n{}\nIf it lacks its C library, {}", join(command_, " "),
         output.substr(0, kLongestOutput), advice_);
  return output;
}

}  // namespace tenon::library
