#include <fcntl.h>
#include <unistd.h>

#include "formats/scratch.h"

namespace tenon {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::ThrowsMessage;
using OutputFiles = ScratchTest;

TEST_F(OutputFiles, TheOldFileStaysUntilTheCommit) {
  write_file(path("a"), "old");
  {
    OutputFile abandoned(path("a"));
    abandoned.write("half");
  }
  EXPECT_EQ(file_count(), 1);
  OutputFile file(path("a"));
  file.write("new");
  EXPECT_EQ(content("a"), "old");
  file.commit();
  EXPECT_EQ(content("a"), "new");
  EXPECT_EQ(file_count(), 1);
}

TEST_F(OutputFiles, AHalfWrittenFileHasNoName) {
  const int probe = open(path("").c_str(), O_WRONLY | O_TMPFILE, 0600);
  if (probe < 0) GTEST_SKIP() << "this file system has no files without names";
  close(probe);
  OutputFile file(path("a"));
  file.write("half");
  EXPECT_EQ(file_count(), 0);
}

TEST_F(OutputFiles, LinksAndPermissionsAreKept) {
  fs::create_symlink("target", path("link"));
  write_file(path("link"), "first");
  const fs::perms private_file = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(path("target"), private_file);
  write_file(path("link"), "second");
  EXPECT_TRUE(fs::is_symlink(path("link")));
  EXPECT_EQ(content("target"), "second");
  EXPECT_EQ(fs::status(path("target")).permissions(), private_file);
}

TEST_F(OutputFiles, TheCheckNamesTheCauseAndLeavesNothing) {
  check_writable(path("a"));
  EXPECT_THAT([&] { check_writable(path("no/a")); }, ThrowsMessage<Error>(HasSubstr("there is no folder")));
  EXPECT_THAT([&] { check_writable(path("")); }, ThrowsMessage<Error>(HasSubstr("it is a folder")));
  EXPECT_THAT([&] { check_writable(path(std::string(300, 'a'))); }, ThrowsMessage<Error>(HasSubstr("too long")));
  EXPECT_EQ(file_count(), 0);
}

}  // namespace
}  // namespace tenon
