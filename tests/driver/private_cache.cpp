// Keeps these tests out of the user's cache of kernels. They share one that starts empty, so they read it too.
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <string>

namespace tenon::test {
namespace {

class PrivateCache : public testing::Environment {
 public:
  void SetUp() override {
    ASSERT_NE(mkdtemp(folder_.data()), nullptr);
    setenv("TENON_CACHE_DIR", folder_.c_str(), 1);
    unsetenv("TENON_CACHE_SIZE");
  }
  void TearDown() override { std::filesystem::remove_all(folder_); }

 private:
  std::string folder_ = std::filesystem::temp_directory_path() / "tenon-cache-XXXXXX";
};

[[maybe_unused]] const testing::Environment* const kCache = testing::AddGlobalTestEnvironment(new PrivateCache);

}  // namespace
}  // namespace tenon::test
