// `fuzz_parsers PARSER CORPUS [COUNT [SEED]]`: reads each file of the corpus and then seeded changes of them, without
// libFuzzer. It counts what is accepted. After a fault, the input that caused it is in the file `fault`.
#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <set>
#include <span>

#include "fuzz/parsers.h"
#include "support/error.h"
#include "support/mapped_file.h"

namespace tenon::test {
namespace {

namespace fs = std::filesystem;

constexpr const char* kFault = "fault";

void run(std::span<char*> arguments) {
  if (arguments.size() < 3) fail("usage: fuzz_parsers PARSER CORPUS [COUNT [SEED]]");
  const Parser& parser = parser_named(arguments[1]);
  const int fault = open(kFault, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
  const auto attempt = [&](const std::string& bytes) {
    const int64_t length = std::ssize(bytes);
    if (pwrite(fault, bytes.data(), length, 0) != length || ftruncate(fault, length) != 0) fail("cannot write here");
    return parser.accepts(bytes) ? 1 : 0;
  };

  std::vector<std::string> corpus;
  int64_t files = 0;
  for (const fs::path& path : std::set<fs::path>(fs::directory_iterator(arguments[2]), {}))
    files += attempt(corpus.emplace_back(MappedFile::open(path)->bytes()));

  Random random(arguments.size() > 4 ? std::stoull(arguments[4]) : 0);
  const int64_t count = arguments.size() > 3 && !corpus.empty() ? std::stoll(arguments[3]) : 0;
  int64_t changes = 0;
  for (int64_t number = 0; number < count; ++number) {
    std::string bytes = random.pick(corpus);
    for (int left = random.pick({1, 1, 2, 4}); left > 0; --left)
      bytes = parser.mutate(bytes, random.pick(corpus), random);
    changes += attempt(bytes);
  }
  unlink(kFault);
  fmt::print("accepted {} of {} files and {} of {} changes\n", files, corpus.size(), changes, count);
}

}  // namespace
}  // namespace tenon::test

int main(int count, char** arguments) try {
  tenon::test::run({arguments, static_cast<size_t>(count)});
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
